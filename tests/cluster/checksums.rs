//! When the Pods behind a kept checksum roll.
