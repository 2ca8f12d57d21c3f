//! The driver: commits events, runs effects, feeds results back.
