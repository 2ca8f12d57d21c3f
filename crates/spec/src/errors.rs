//! Errors whose whole content is a sentence. Each type says who reads it, and what happens next.

use std::fmt;
use std::ops::Deref;

use serde::{Deserialize, Serialize};

macro_rules! sentence {
    ($(#[$doc:meta])* $name:ident $(, also from $other:ident)*) => {
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(String);

        impl $name {
            pub fn new(why: impl fmt::Display) -> Self {
                Self(why.to_string())
            }

            /// Names what it is about.
            #[must_use]
            pub fn about(self, subject: impl fmt::Display) -> Self {
                Self(format!("{subject}: {self}"))
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.0)
            }
        }

        impl std::error::Error for $name {}

        impl Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl From<String> for $name {
            fn from(why: String) -> Self {
                Self(why)
            }
        }

        impl From<&str> for $name {
            fn from(why: &str) -> Self {
                Self(why.into())
            }
        }

        impl From<$name> for String {
            fn from($name(why): $name) -> Self {
                why
            }
        }

        $(impl From<$other> for $name {
            fn from($other(why): $other) -> Self {
                Self(why)
            }
        })*
    };
}

sentence! {
    /// A value is wrong as it is written, and whoever wrote it must change it.
    Invalid
}

sentence! {
    /// Work cannot start until the user supplies something, such as a key, a program or a sandbox.
    /// Neither a retry nor a model can mend it.
    NotReady, also from Invalid
}

sentence! {
    /// A step of Volery's own, such as a commit or `setup`, was tried and failed. The journal records
    /// why, and the core decides what follows.
    StepFailure, also from Invalid, also from NotReady
}

sentence! {
    /// A call was refused or failed. Whoever made it, as a rule a model, is told why, and goes on.
    ToolError, also from Invalid, also from NotReady, also from StepFailure
}
