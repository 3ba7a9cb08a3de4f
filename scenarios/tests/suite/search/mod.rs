//! How schedules are explored.

mod choices;
mod exhaustive;
mod reduction;
mod sweeps;
mod unseen_races;
mod yardstick;
