//! What the compiler says to a wrong use of the macros, and at which token.
//!
//! It runs `rustc` on the library that this test was built with, which takes a moment where a second
//! Cargo project would take minutes.

use std::process::Command;

/// Each error's message, with the token that it points at.
fn errors(code: &str) -> Vec<(String, String)> {
    let (folder, program) = (tempfile::tempdir().unwrap(), std::env::current_exe().unwrap());
    let built = program.parent().unwrap();
    let libraries = built.read_dir().unwrap().map(|entry| entry.unwrap()).filter(|entry| {
        entry.file_name().to_str().is_some_and(|name| name.starts_with("libstepkeep-") && name.ends_with(".rlib"))
    });
    let library = libraries.max_by_key(|entry| entry.metadata().unwrap().modified().unwrap()).unwrap().path();
    let source = format!("use stepkeep::*; struct F; {code}");
    std::fs::write(folder.path().join("case.rs"), &source).unwrap();
    let output = Command::new("rustc")
        .args([
            "case.rs",
            "--edition=2024",
            "--crate-type=lib",
            "--emit=metadata",
            "--error-format=json",
            "--cap-lints=allow",
        ])
        .args([format!("-Ldependency={}", built.display()), format!("--extern=stepkeep={}", library.display())])
        .current_dir(folder.path())
        .output()
        .unwrap();
    let reports =
        serde_json::Deserializer::from_slice(&output.stderr).into_iter::<serde_json::Value>().map(Result::unwrap);
    let errors = reports.filter_map(|report| {
        let span = report["spans"].as_array()?.iter().find(|span| span["is_primary"] == true)?;
        let [start, end] = ["byte_start", "byte_end"].map(|side| span[side].as_u64().unwrap() as usize);
        Some((report["message"].as_str()?.into(), source[start..end].into()))
    });
    errors.collect()
}

fn flow(second: &str) -> String {
    format!("#[flow] impl F {{ #[start] async fn draft(&self, _: Context) -> Result<String> {{ todo!() }} {second} }}")
}

#[test]
fn each_mistake_is_one_error_at_the_users_own_token() {
    let next = |attribute: &str, input: &str| {
        flow(&format!("{attribute} async fn next(&self, _: Context, _: {input}) -> Result<()> {{ todo!() }}"))
    };
    let going = |next: &str| {
        flow(&format!("#[listen(draft)] async fn go(&self, _: Context, _: String) -> Result<Next> {{ Ok({next}) }}"))
    };
    assert_eq!(errors(&next("#[listen(draft)]", "String")), []);
    for (code, message, token) in [
        (next("#[listen(drfat)]", "String"), "there is no step `drfat`; did you mean `draft`?", "drfat"),
        (
            next("#[listen(draft, on_error = nobody)]", "String"),
            "there is no step `nobody`; known are draft, next",
            "nobody",
        ),
        (next("#[listen(draft, retyr = 3)]", "String"), "there is no option `retyr`; did you mean `retry`?", "retyr"),
        (next("#[listen(draft)]", "u8"), "these steps do not all pass on a `u8`", "draft"),
        (
            next("#[listen(all(draft))]", "(u8,)"),
            "type mismatch resolving `<(Step<(), String>,) as Steps>::All == (u8,)`",
            "all",
        ),
        (next("#[start]", "u8"), "mismatched types", "next"),
        (going("Next::goto(Self::GO, 17)"), "mismatched types", "17"),
        (
            going("Next::goto(Self::GONE, ())"),
            "no associated item named `GONE` found for struct `F` in the current scope",
            "GONE",
        ),
        (
            flow("#[step] fn late(&self) {}"),
            "a step is written `async fn name(&self, cx: Context<State>, input: In) -> Result<Out>`",
            "late",
        ),
        ("#[flow] impl F {}".into(), "a flow needs a step with `#[start]`", "F"),
        (
            "#[tool] async fn add() {}".into(),
            "a tool needs a doc comment: that is what the model is told about it",
            "add",
        ),
        (
            "/// Adds.\n#[tool] async fn add(a: &str) {}".into(),
            "a tool owns its arguments: write `String` for `&str`",
            "&str",
        ),
        (
            "/// Adds.\n#[tool(raed)] async fn add() {}".into(),
            "there is no option `raed`; did you mean `read`?",
            "raed",
        ),
    ] {
        // The compiler's own wording is free to change.
        let is_ours = !["type mismatch", "mismatched", "no associated"].iter().any(|start| message.starts_with(start));
        let found = errors(&code);
        assert!(
            matches!(&found[..], [(said, at)] if at == token && (said == message || !is_ours)),
            "{code}\n{found:?}"
        );
    }
}
