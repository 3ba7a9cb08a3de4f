//! What insta, proptest and coverage tools write reaches the real disk.
