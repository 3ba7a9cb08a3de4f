//! A value arrives as it was sent, or its send fails.

use super::*;
use crate::support::assert_says;
use futures_util::future::LocalBoxFuture;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt::Debug;

trait Value: Serialize + DeserializeOwned + Clone + Debug + PartialEq + Send + Sync + 'static {}
impl<T: Serialize + DeserializeOwned + Clone + Debug + PartialEq + Send + Sync + 'static> Value
    for T
{
}

/// Runs `check` with a node that echoes at `echo`, and answers with `value` at `get`.
fn with_echo<T: Value>(value: T, check: fn(Reactor, T) -> LocalBoxFuture<'static, Result<()>>) {
    sim().seeds(1).native(false).run(move |reactor| {
        let value = value.clone();
        async move {
            let share = |cluster: &Cluster| {
                cluster.share::<T, T>("echo").and(cluster.share::<(), T>("get"))
            };
            let answer = value.clone();
            let set_up = move |reactor: &Reactor, cluster: &Cluster| {
                reactor.bus().consumer("echo")?.handle(async |message: Message<T>| {
                    message.reply(message.body().clone());
                    Ok(())
                });
                let answer = answer.clone();
                reactor.bus().consumer("get")?.handle(move |message: Message<()>| {
                    message.reply(answer.clone());
                    std::future::ready(Ok(()))
                });
                share(cluster)
            };
            node_with("a", |b| b, set_up).await?;
            share(&join(&reactor, &["a"]).await?)?;
            check(reactor, value).await
        }
    });
}

fn arrives<T: Value>(value: T) {
    with_echo(value, |reactor, value| {
        Box::pin(async move {
            let echoed = reactor.bus().request::<T>("echo", value.clone()).await?;
            assert!(echoed == value, "a {} has changed", std::any::type_name::<T>());
            Ok(())
        })
    });
}

fn is_refused<T: Value>(value: T) {
    with_echo(value, |reactor, value| {
        Box::pin(async move {
            let bus = reactor.bus();
            for outcome in [
                bus.send("echo", value.clone()),
                bus.publish("echo", value.clone()),
                bus.request::<T>("echo", value.clone()).await.map(drop),
                bus.request::<T>("get", ()).await.map(drop),
            ] {
                let Err(Error::Invalid(why)) = outcome else { panic!("{value:?}: {outcome:?}") };
                assert_says(why, &["cannot encode a body for"]);
            }
            Ok(())
        })
    });
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Untagged {
    Wide(u64),
    Narrow(u8),
    AlsoWide(u64),
    Huge(u128),
    Text(String),
    Letter(char),
    Table(BTreeMap<u32, u32>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Tree {
    Leaf,
    Branch(Box<Tree>),
    Pair(i8, Option<f32>),
    Named { patch: Option<Option<u8>> },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Unit;

#[test]
fn every_finite_float_keeps_its_bits() {
    let mut random = StdRng::seed_from_u64(1);
    let mut doubles = vec![93.81670952393529, f64::MAX, f64::MIN_POSITIVE, 5e-324];
    doubles.extend((0..2_000).map(|_| f64::from_bits(random.random())).filter(|x| x.is_finite()));
    arrives(doubles);
    let singles = (0..2_000).map(|_| f32::from_bits(random.random())).filter(|x| x.is_finite());
    arrives(Vec::from_iter(singles.chain([7.038531e-26])));
    with_echo(-0.0_f64, |reactor, zero| {
        Box::pin(async move {
            assert!(reactor.bus().request::<f64>("echo", zero).await?.is_sign_negative());
            Ok(())
        })
    });
}

#[test]
fn what_json_can_hold_arrives() {
    arrives((u64::MAX, i64::MIN, u128::MAX, i128::MIN, '\0', "\u{10ffff}\"".to_owned(), (), Unit));
    arrives(HashMap::<i128, HashSet<u8>>::from_iter((-9..9).map(|n| (n << 99, (0..9).collect()))));
    arrives(vec![None, Some(Some(1_u8))]);
    arrives((
        BTreeMap::from([(true, 1)]),
        (0..126).fold(Tree::Leaf, |tree, _| Tree::Branch(tree.into())),
    ));
    arrives(vec![Tree::Leaf, Tree::Pair(-1, Some(0.1)), Tree::Named { patch: None }]);
    arrives(vec![Untagged::Wide(1), Untagged::Text("a".into())]);
    arrives(serde_json::json!({"b": [1, -1, 1.0, null], "a": {}}));
}

#[test]
fn a_float_that_json_lacks_is_refused() {
    is_refused(Some(f64::NAN));
    is_refused(f64::INFINITY);
    is_refused(vec![Tree::Pair(0, Some(f32::NEG_INFINITY))]);
}

#[test]
fn a_some_that_would_become_none_is_refused() {
    is_refused(Some(None::<u8>));
    is_refused((Some(()), Some(Unit)));
    is_refused(Some(serde_json::Value::Null));
    is_refused(BTreeMap::from([(1, Tree::Named { patch: Some(None) })]));
}

#[test]
fn a_value_that_would_become_another_variant_is_refused() {
    is_refused(Untagged::AlsoWide(1));
    is_refused(vec![Untagged::Narrow(1)]);
    is_refused(Some(Untagged::Letter('a')));
}

#[test]
fn a_value_that_could_not_be_read_is_refused() {
    is_refused(Untagged::Huge(u128::MAX));
    is_refused(Untagged::Table([(1, 2)].into()));
    is_refused(BTreeMap::from([((1, 2), 3)]));
    is_refused((0..200).fold(Tree::Leaf, |tree, _| Tree::Branch(tree.into())));
}
