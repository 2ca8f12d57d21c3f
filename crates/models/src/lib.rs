//! Model adapters and the stream driver.
