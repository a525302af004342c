//! `protect: generated`, on a real API server.
