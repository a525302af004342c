//! What works for Pods without holdfast works with Hold and Reload.
