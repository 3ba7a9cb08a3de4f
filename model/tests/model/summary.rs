use crate::*;
use reloop_model::{Site, Summary};

fn enter(label: &'static str) -> Kind {
    Kind::ProbeEntered { label: label.into(), context: Some(REQUEST_A), site: Site::caller() }
}

fn overlapping() -> Summary {
    let events = [(LOOP_0, enter("handler")), (LOOP_1, enter("handler")), (WORKER, enter("query"))];
    Summary::of(&trace(events), "ok")
}

fn serial() -> Summary {
    let exit = Kind::ProbeExited { label: "handler".into() };
    let events = [(LOOP_0, enter("handler")), (LOOP_0, exit), (LOOP_0, enter("handler"))];
    Summary::of(&trace(events), "ok")
}

#[test]
fn merging_keeps_the_widest_of_each_column() {
    let mut summary = serial();
    summary.merge(overlapping());
    let expected = "\
label    thread               context     peak
handler  event-loop, 2 loops  duplicated  2
query    worker, db           duplicated  1
outcome  ok
";
    assert_eq!(summary.to_string(), expected);
}

#[test]
fn a_run_fits_only_within_a_wider_summary() {
    assert_eq!(serial().beyond(&overlapping()), [""; 0]);
    let extra = overlapping().beyond(&serial());
    assert!(extra.contains(&r#""handler" with peak 2, above 1"#.into()), "{extra:?}");
    assert!(extra.contains(&r#""query" on thread worker, db"#.into()), "{extra:?}");
}

#[test]
fn a_value_from_very_few_seeds_is_named() {
    let mut summary = overlapping();
    assert_eq!(summary.rarities(), [""; 0]);
    (0..99).for_each(|_| summary.merge(serial()));
    assert!(summary.rarities().contains(&r#""handler" with peak 2, in 1 of 100 seeds"#.into()));
}

#[test]
fn a_label_cannot_add_a_line() {
    let summary = Summary::of(&trace([(WORKER, enter("a\noutcome  ok"))]), "ok");
    assert_eq!(summary.to_string().lines().count(), 3);
}
