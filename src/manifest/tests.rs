use super::tree::TOO_MANY_ALIASES;
use super::*;
use crate::base::json::{Value, json};

const CLEAN: &str = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: a\n  labels: {x: z}\nmode: 420\n";

fn decode(bytes: &[u8]) -> Result<String, Broken> {
    super::files::decode(String::new(), bytes, bytes.len()).unwrap().text
}

fn read(bytes: &[u8]) -> Vec<Value> {
    let text = decode(bytes).unwrap();
    assert_eq!(documents(&text).map(|document| document.text).collect::<String>(), text);
    let contents: Vec<Value> = documents(&text).map(|document| document.content.unwrap()).collect();
    contents.iter().flat_map(objects).map(|placed| placed.object.clone()).collect()
}

#[test]
fn every_way_of_saving_a_manifest_reads_the_same() {
    let clean =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a", "labels": {"x": "z"}}, "mode": 420});
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect::<Vec<u8>>();
    let texts = [
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace('\n', "\r\n"),
        format!("---\n{CLEAN}").replace('\n', "\r"),
        format!("---\n# Source: chart/empty.yaml\n---\n\n--- # next\n{CLEAN}...\n---\nnull\n---"),
        format!("%YAML 1.1\n---\n{CLEAN}"),
        format!("replicas: .inf\nrule: !Ref x\n1: yes\n---\n- a list\n---\n\u{feff}{CLEAN}"),
        format!(
            "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\nmetadata: {{name: k}}\n---\n{CLEAN}"
        ),
        CLEAN.replace("420", "0644"),
        CLEAN.replace("{x: z}", "{x: first, x: z}"),
        CLEAN.replace("{x: z}", "{<<: &common {x: z}}"),
        format!("{clean:#}").replace("  ", "\t"),
        format!("{{}}\n{clean}\n"),
        json!({"apiVersion": "v1", "kind": "List", "items": [{"kind": "SecretList", "items": [clean]}]}).to_string(),
    ];
    let encodings = [
        utf16(&format!("\u{feff}{CLEAN}"), u16::to_le_bytes),
        utf16(&format!("\u{feff}{CLEAN}"), u16::to_be_bytes),
        utf16(CLEAN, u16::to_le_bytes),
    ];
    for bytes in texts.map(String::into_bytes).into_iter().chain(encodings) {
        assert_eq!(read(&bytes), std::slice::from_ref(&clean), "{}", String::from_utf8_lossy(&bytes));
    }
    assert_eq!(read(format!("---\n{CLEAN}").repeat(3000).as_bytes()).len(), 3000);
}

#[test]
fn a_broken_document_gives_its_line_and_spares_the_others() {
    let bomb: String =
        (1..30).map(|level| format!("l{level}: &l{level} [{}]\n", format!("*l{}, ", level - 1).repeat(9))).collect();
    let cases = [
        ("a: b\n\tc: d\n".to_owned(), Some(9), "spaces, not tabs"),
        ("```yaml\na: b\n```\n".to_owned(), Some(8), "Markdown"),
        ("a:\u{a0}b\nc: d\n".to_owned(), Some(8), "no-break space"),
        ("{\n  // why\n  \"a\": 1\n}\n".to_owned(), Some(9), "// comment"),
        ("a: *missing\n".to_owned(), Some(8), "anchor"),
        ("a: b\n{{- if .x }}\nc: d\n".to_owned(), None, "render it first"),
        (format!("l0: &l0 x\n{bomb}"), None, "aliases expand"),
        (format!("a: {}\n", "[".repeat(100_000)), Some(8), "nested deeper"),
        (format!("{}x\n", "- ".repeat(100_000)), Some(8), "nested deeper"),
    ];
    let run = move || {
        for (text, line, problem) in cases {
            let text = format!("{CLEAN}---\n{text}---\n{CLEAN}");
            let [Ok(_), Err(broken), Ok(_)] =
                &documents(&text).map(|document| document.content).collect::<Vec<_>>()[..]
            else {
                panic!("{problem}")
            };
            assert!(
                broken.problem.contains(problem) && line.is_none_or(|line| line == broken.line),
                "{problem}: {broken:?}"
            );
        }
    };
    std::thread::Builder::new().stack_size(crate::base::json::limits::STACK_BYTES).spawn(run).unwrap().join().unwrap();
    assert_eq!(decode(b"\xff\xfea\0\n\0\0\xd8b\0").unwrap_err().line, 2);
    assert_eq!(decode(b"a: b\nc: \xe9\n").unwrap_err().line, 2);
}

#[test]
fn keys_are_found_on_their_lines() {
    let text = format!("{CLEAN}---\nkind: List\nitems:\n- {{}}\n- kind: A\n  metadata:\n    name: b\n");
    let lines = Lines::of(&documents(&text).last().unwrap());
    assert_eq!(lines.find(&[1], &["metadata".into(), "name".into()]), 13);
    assert_eq!(lines.find(&[1], &["metadata".into(), "absent".into()]), 12);
}

#[test]
fn the_limit_on_aliases_is_for_all_documents_and_files_together() {
    // About 40 MiB each.
    let heavy = format!("---\na: &a {}\nb: [{}]\n", "x".repeat(40 << 10), "*a,".repeat(1000));
    let stream = heavy.repeat(3) + "---\nsmall: [&a 1, *a]\n";
    let problems: Vec<_> = documents(&stream).map(|document| document.content.err()).collect();
    assert_eq!(problems, [None, None, Some(Broken { line: 9, problem: TOO_MANY_ALIASES }), None]);

    let dir = tempfile::tempdir().unwrap();
    for name in ["a.yaml", "b.yaml", "c.yaml"] {
        std::fs::write(dir.path().join(name), &heavy).unwrap();
    }
    let problems: Vec<_> = read_all(&[dir.path().into()]).unwrap().into_iter().map(|file| file.text.err()).collect();
    assert_eq!(problems, [None, None, Some(Broken { line: 3, problem: TOO_MANY_ALIASES })]);
}

#[test]
fn what_only_kubectl_accepts_means_the_same_here() {
    let cases = [
        ("a:\n  b:\n  |-\n   c\n  d:\n  >\n    e", json!({"a": {"b": "c", "d": "e\n"}})),
        ("[-f, -]", json!(["-f", "-"])),
        ("[a:, {b: -}, 'c-,', \"\\ufdd0-]\", \u{fdd1}]", json!(["a:", {"b": "-"}, "c-,", "\u{fdd0}-]", "\u{fdd1}"])),
        ("{\"a\":, b: 'c'}# note", json!({"a": null, "b": "c"})),
        (r#"["é\\'\'", 'a\']"#, json!(["é\\''", "a\\"])),
    ];
    for (text, expected) in cases {
        assert_eq!(documents(text).next().unwrap().content, Ok(expected), "{text}");
    }
}

#[test]
fn a_file_past_the_limit_is_refused_by_its_size() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(1 << 40).unwrap();
    let error = read_all(&[file.path().into()]).err().unwrap();
    assert!(error.to_string().ends_with("is larger than 256 MiB; split it"), "{error}");
}

#[test]
fn the_items_of_a_typed_list_take_its_kind() {
    let read = read(b"apiVersion: v1\nkind: SecretList\nitems: [{metadata: {name: a}}]");
    assert_eq!(read, [json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}})]);
}

proptest::proptest! {
    #![proptest_config(proptest::test_runner::Config {
        cases: 3000,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn no_text_panics_and_whatever_is_read_survives_writing(
        text in r#"([-\[\]{},:?!|>'"\\#%.a1é \n\n\t\r]|: |- |\? |&a |\*a|<<: |!a|!<a>|---|\u{85}|\u{feff}){0,14}"#
    ) {
        for content in documents(&text).filter_map(|document| document.content.ok()) {
            for written in [to_yaml(&content).unwrap(), Inline(&content).to_string()] {
                let read: Vec<_> = documents(&written).map(|document| document.content).collect();
                assert_eq!(read, [Ok(content.clone())], "{written}");
            }
        }
    }
}
