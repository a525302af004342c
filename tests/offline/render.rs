//! `holdfast render`, and the stand-in for `helm`.
