use jiff::Timestamp;
use serde_json::{Value, json};

use super::format::{self, Header};
use super::rules::{Saving, merged, saving};
use super::{Cause, Copy, Failure, Sighting, Target};

fn copy(cause: Cause, version: &str, kind: &str, fields: &[&str], body: Value) -> Copy {
    let mut object =
        json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "app", "uid": "a", "resourceVersion": version}});
    json_patch::merge(&mut object, &body);
    Copy {
        target: Target::of(&object, "shop"),
        cause,
        fields: fields.iter().map(ToString::to_string).collect(),
        object,
    }
}

fn encoded(copy: &Copy) -> (Header, Value) {
    format::encode(copy, "namespace-uid", Timestamp::UNIX_EPOCH, Timestamp::UNIX_EPOCH).unwrap()
}

fn sample() -> Copy {
    let body = json!({
        "metadata": {"labels": {"holdfast.dev/protect": "filled"}, "annotations": {"note": "kept too"}},
        "data": {"holdfast.sha256": "text"}, "binaryData": {"blob": "/w=="},
    });
    copy(
        Cause::Deleted,
        "7",
        "ConfigMap",
        &["binaryData.blob", "data.holdfast.sha256", "metadata.annotations.note"],
        body,
    )
}

#[test]
fn the_first_format_still_opens() {
    let secret: Value = include_str!("../../../tests/fixtures/copy-v1.json").parse().unwrap();
    assert!(format::decode(&Header::read(&secret).unwrap(), &secret).unwrap() == sample());
}

#[test]
fn a_copy_reads_back_whole_and_its_metadata_holds_no_value() {
    let widget = copy(Cause::Overwritten, "7", "Widget", &["spec.l[0].k"], json!({"spec": {"l": [{"k": "kept too"}]}}));
    let full = copy(Cause::Deleted, "7", "ConfigMap", &["data.a"], json!({"data": {"a": "x".repeat(1 << 20)}}));
    for copy in [sample(), widget, full] {
        let (header, secret) = encoded(&copy);
        assert!(format::decode(&Header::read(&secret).unwrap(), &secret).unwrap() == copy, "{header:?}");
        assert!(!secret["metadata"].to_string().contains("kept too"));
    }
    let larger = copy(Cause::Deleted, "7", "ConfigMap", &["data.a"], json!({"data": {"a": "x".repeat((1 << 20) + 1)}}));
    assert!(matches!(format::encode(&larger, "", Timestamp::MIN, Timestamp::MAX), Err(Failure::TooLarge)));
}

#[test]
fn a_late_or_racing_review_never_spoils_a_newer_copy() {
    use Cause::{Deleted, Overwritten};
    let at = |cause, version| copy(cause, version, "Secret", &[], json!({}));
    let table = [
        (at(Deleted, "10"), at(Deleted, "9"), Saving::Skip),
        (at(Deleted, "9"), at(Deleted, "10"), Saving::Write),
        (at(Deleted, "9"), at(Overwritten, "9"), Saving::Skip),
        (at(Deleted, "9"), at(Overwritten, "10"), Saving::Write),
        (at(Overwritten, "9"), at(Deleted, "9"), Saving::Write),
        (at(Overwritten, "9"), at(Overwritten, "10"), Saving::Merge),
        (at(Deleted, "opaque"), at(Deleted, "1"), Saving::Write),
    ];
    for (row, (existing, new, expected)) in table.into_iter().enumerate() {
        assert_eq!(saving(&new, &encoded(&existing).0), expected, "row {row}");
    }

    let header = encoded(&at(Deleted, "10")).0;
    for (uid, version, is_last, outdates) in
        [("b", "11", false, true), ("b", "9", true, false), ("a", "11", false, false), ("a", "11", true, true)]
    {
        let (target, resource_version) = (header.target.clone(), version.into());
        let sighting = Sighting { target, uid: uid.into(), resource_version, from_copy: None, is_last };
        assert_eq!(header.is_outdated_by(&sighting), outdates, "{uid} at {version}");
    }
}

#[test]
fn overwrites_add_up_within_one_list() {
    let users = |a: &str, b: &str| json!({"spec": {"users": [{"name": "a", "key": a}, {"name": "b", "key": b}]}});
    let old = copy(Cause::Overwritten, "1", "Widget", &["spec.users[name=a].key"], users("first a", "first b"));
    let new = copy(Cause::Overwritten, "2", "Widget", &["spec.users[name=b].key"], users("second a", "second b"));
    let both = merged(&new, &old).unwrap();
    assert_eq!((both.fields.len(), &both.object["spec"]), (2, &users("first a", "second b")["spec"]));
}
