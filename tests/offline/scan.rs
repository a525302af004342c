use insta::assert_snapshot;

use super::*;

/// Scans two saved renders. The first is a file with Windows line ends, and the second comes on stdin.
fn scanned(flags: &str, first: &[Value], second: &[Value]) -> Outcome {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("{:#}", list(first)).replace('\n', "\r\n")).unwrap();
    holdfast(&format!("scan {flags} -f {} --against -", file.path().display()), list(second).to_string())
}

#[test]
fn scan_prints_each_format_and_never_a_value() {
    let render = |random: &str| {
        let url = format!("postgres://shop:{random}@db/shop");
        let env = json!([{"name": "MODE", "value": REAL}, {"name": "TOKEN", "value": random}]);
        vec![
            plain_secret().holding("password", random).holding("fixed", REAL).with(json!({"stringData": {"url": url}})),
            secret("filled").named("labelled").holding("password", random),
            secret("write-once").named("safe").holding("password", random),
            with_checksum(random).with(json!({"spec": {"template": {"spec": pod_spec(json!({"env": env}))}}})),
        ]
    };
    let values = ["x7Kq2mZp9Rt4Vw8c", "Hn3bY6dLs1Fg5JaE"];
    let [first, second] = values.map(render);
    let mut all = String::new();
    for (format, code) in [("text", 1), ("yaml", 0), ("argocd", 0), ("json", 1)] {
        let printed = scanned(&format!("-n shop --name shop -o {format}"), &first, &second).exits(code);
        all += &format!("=== {format}\n{}{}", printed.stdout, printed.stderr);
    }
    assert!(values.iter().chain([&REAL]).all(|value| !all.contains(value) && !all.contains(&b64(value))));
    assert_snapshot!(all);

    assert_says(&scanned("", &first, &first).ok().stdout, &["no field found at risk"]);
    assert_eq!(documents(&scanned("-o yaml", &first, &first).ok().stdout)[0]["spec"]["objects"], json!([]));
    let committed = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&committed, scanned("-o yaml", &first, &second).ok().stdout).unwrap();
    let flags = format!("--protection {}", committed.path().display());
    assert_says(
        &scanned(&flags, &first[..1], &second[..1]).ok().stdout,
        &["protected by protection/app", "2 protected"],
    );
}

#[test]
fn scan_names_what_is_wrong_with_a_renderer_or_a_render() {
    let rendered = |script: &str| run(offline().args(["scan", "-o", "yaml", "--", "sh", "-c", script]), "").exits(2);
    let scripts = [
        ("printf 'no such \\033[2Jchart' >&2; exit 7".to_owned(), vec!["exit code 7", "no such \\u{1b}[2Jchart"]),
        (format!("echo '{}'; exit 3", plain_secret().holding("a", REAL)), vec!["exit code 3"]),
        ("echo 'replicas: 2'; echo hint >&2".into(), vec!["exit code 0", "no manifests", "hint"]),
        (format!("echo 'a: \"{REAL}\" b'"), vec!["its output:1", "not valid YAML"]),
        ("kill -s KILL $$".into(), vec!["signal: 9"]),
    ];
    for (script, parts) in scripts {
        let printed = rendered(&script);
        assert_says(&printed.stderr, &parts);
        assert!(printed.stdout.is_empty() && !printed.stderr.contains(REAL) && !printed.stderr.contains(&b64(REAL)));
    }
    let mistakes = [
        ("-- no-such-renderer", "cannot run the renderer no-such-renderer"),
        ("-f manifests/clean.yaml", "--against"),
        ("-f - --against -", "stdin can be read only once"),
        ("-f manifests/clean.yaml --against manifests/clean.yaml", "the same render"),
        ("-f manifests/clean.yaml --against -", "no Kubernetes object in -"),
        ("-f manifests/clean.yaml --against manifests/mistakes.yaml", "no object in common"),
        ("--protection manifests/clean.yaml -- true", "no Protection in manifests/clean.yaml"),
        ("-A -- true", "cannot be used with"),
        ("--name Shop -- true", "small letters"),
    ];
    for (words, message) in mistakes {
        assert_says(&holdfast(&format!("scan {words}"), "").exits(2).stderr, &[message]);
    }
}

#[test]
fn scan_catches_a_value_made_from_the_clock() {
    let manifest =
        plain_secret().with(json!({"stringData": {"made": "NOW"}})).to_string().replace("NOW", "'$(date +%s)'");
    let printed = run(offline().args(["scan", "--", "sh", "-c", &format!("echo '{manifest}'")]), "").exits(1);
    assert_says(&printed.stdout, &["secret/license", "data.made"]);
}
