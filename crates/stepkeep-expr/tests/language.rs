#![cfg(test)]

use std::sync::Arc;

use serde_json::{Value, json};
use stepkeep_core::Env;
use stepkeep_expr::{Condition, Names, Template, expand};

fn env() -> Env {
    Env::from_iter([("API", "http://h/a b"), ("LIMIT", "10"), ("TRAP", "{{ 7*7 }}\" ${API}"), ("EMPTY", "")])
}

fn names() -> Names {
    let input = json!({"n": 2, "list": [1, null, {"ok": true}], "text": "{{ 7*7 }} ${API}", "a-b": "é/?", "up": ".."});
    Names::default().with("input", &Arc::new(input))
}

fn fill(text: &str) -> Result<Value, String> {
    let value = Template::new(text, &env()).and_then(|template| template.value(&names()));
    value.map(Arc::unwrap_or_clone).map_err(|error| error.to_string())
}

#[test]
fn one_tag_keeps_its_type_and_text_prints_json() {
    for (text, want) in [
        ("{{ input.n + 1 }}", json!(3)),
        ("{{ input.list[-1] }}", json!({"ok": true})),
        ("{{ input.list[1:] | length }}", json!(2)),
        ("{{ {'k': input['a-b']} }}", json!({"k": "é/?"})),
        ("{{ input.list.1 == null }}", json!(true)),
        ("<{{ input.list }}> {{ input.list[2].ok }} {{ none }}\n", json!("<[1,null,{\"ok\":true}]> true null\n")),
        ("{% for x in range(input.n) %}{{ loop.index }}:{{ x }} {% endfor %}", json!("1:0 2:1 ")),
        ("{% set twice = input.n * 2 %}{{ twice }}{% raw %} {{ x }}{% endraw %}", json!("4 {{ x }}")),
        ("{{ input.gone.deeper | default('none') }}", json!("none")),
        ("{{ input.gone[0] is not defined }}", json!(true)),
        ("{{ 'a<b' | tojson }}", json!("\"a<b\"")),
        ("$5 or ${{ input.n }} 😀", json!("$5 or $2 😀")),
    ] {
        assert_eq!(fill(text), Ok(want), "{text}");
    }
}

#[test]
fn a_missing_path_is_named_wherever_it_stands() {
    for text in ["{{ input.lst }}", "{{ [input.lst] }}", "{{ input.lst == 1 }}", "{% if input.lst %}x{% endif %}"] {
        assert!(fill(text).unwrap_err().ends_with("`input.lst` is not defined: did you mean `list`?"), "{text}");
    }
    assert!(fill("{{ input.n.x }}").unwrap_err().contains("`input.n` is a number"));
    assert!(fill("{{ input.n | nonesuch }}").unwrap_err().contains("no filter `nonesuch`"));
}

#[test]
fn unlike_values_cannot_be_ordered() {
    for text in ["{{ '0.9' <= 0.95 }}", "{{ true and not [input.list[1] > input.n + 1] }}"] {
        assert!(fill(text).unwrap_err().contains("cannot compare"), "{text}");
    }
    let sound =
        "{{ ['0.9' | float <= 0.95, 1 if (2 < 1) == false else 0, not -input.n * 2 >= 0, 1 < 2 < 3, 'a' < 'b'] }}";
    assert_eq!(fill(sound), Ok(json!([true, 1, true, true, true])));
}

#[test]
fn the_condition_of_a_recursive_loop_can_compare() {
    assert_eq!(fill("{% for x in [1, 2] if x < 2 recursive %}{{ x }}{% endfor %}"), Ok(json!("1")));
    assert_eq!(fill("{{ 1 < {'recursive': 2}.recursive }}"), Ok(json!(true)));
}

#[test]
fn values_and_variables_are_never_evaluated_again() {
    assert_eq!(fill("<{{ input.text }}>"), Ok(json!("<{{ 7*7 }} ${API}>")));
    assert_eq!(fill("${TRAP}|{{ '${TRAP}' }}"), Ok(json!("{{ 7*7 }}\" ${API}|{{ 7*7 }}\" ${API}")));
    assert_eq!(expand("${env.LIMIT} ${EMPTY:-d} $${API} ${low} ${", &env()).unwrap(), "10 d ${API} ${low} ${");
    assert!(fill("${GONE}").unwrap_err().contains("GONE is not set"));
    assert!(Condition::new("input.n < ${LIMIT}", &env()).unwrap().holds(&names()).unwrap());
}

#[test]
fn a_url_encodes_values_and_not_variables() {
    let url = |text| Template::url(text, &env()).unwrap().text(&names());
    assert_eq!(url("${API}/{{ input['a-b'] }}?n={{ input.n }}").unwrap(), "http://h/a b/%C3%A9%2F%3F?n=2");
    assert!(url("${API}/{{ input.up }}").is_err());
}

#[test]
fn an_empty_value_cannot_be_a_whole_segment_of_a_path() {
    let url = |text: &str| Template::url(&text.replace('@', "{{ '' }}"), &env()).unwrap().text(&names());
    for text in
        ["http://h/a/@", "http://h/@/b", "http://h/a/@?x=1", "http://h/a/@@#top", "http://h/a/@.@", "http://@/a"]
    {
        assert!(url(text).unwrap_err().to_string().contains("whole segment"), "{text}");
    }
    for text in ["http://h/a@/", "http://h/a?x=@", "http://h/a?to=/@/", "http://h//a#@"] {
        assert_eq!(url(text).unwrap(), text.replace('@', ""));
    }
}

#[test]
fn work_and_size_are_limited_by_name() {
    let spin = "{% for a in range(9999) %}{% for b in range(9999) %}x{% endfor %}{% endfor %}";
    assert!(fill(spin).unwrap_err().contains("units of work"));
    assert!(fill("{{ 'x' * 20000000 }}").unwrap_err().contains("16 MiB"));
    assert!(fill("{{ [['x' * 100000] * 1000] * 1000 }}").unwrap_err().contains("limit"));
    assert!(fill(&format!("{{{{ {}1{} }}}}", "(".repeat(9000), ")".repeat(9000))).unwrap_err().contains("limit"));
    assert!(fill(&format!("{{{{ 1{} }}}}", "+1".repeat(200))).is_ok());
}

#[test]
fn only_free_names_are_listed() {
    let template = Template::new("{% for x in range(steps.a['b'][0].c) %}{{ x.y }}{% endfor %}", &env()).unwrap();
    let paths: Vec<_> = template.paths().iter().map(|path| (path.root.as_str(), path.keys.join("."))).collect();
    assert_eq!(paths, [("steps", "a.b".to_owned())]);
}

#[test]
fn a_name_inside_a_slice_is_listed_unless_the_template_binds_it() {
    let roots = |template: &Template| template.paths().iter().map(|path| path.root.clone()).collect::<Vec<_>>();
    for (text, names) in [
        ("{{ input.name[:3] }}", &["input"][..]),
        ("{{ (input.a ~ state.b)[1:last] }}", &["input", "state", "last"]),
        ("{% for x in steps.a[1:] %}{{ x[:2] }}{{ loop.previtem[:2] }}{% endfor %}", &["steps"]),
        ("{% with a = 1, b = 'xy' %}{{ b[a:] }}{% endwith %}", &[]),
    ] {
        assert_eq!(roots(&Template::new(text, &env()).unwrap()), names, "{text}");
    }
    assert_eq!(roots(&Template::new("{{ input.a[:last] }}", &env()).unwrap().without_sliced_names()), ["last"]);
}

#[test]
fn flatten_joins_lists_one_level_deep() {
    assert_eq!(fill("{{ [[1, 2], [], [[3]]] | flatten }}"), Ok(json!([1, 2, [3]])));
}

#[test]
fn what_would_overflow_the_stack_meets_a_limit() {
    let elifs = |count| format!("{{% if false %}}{}{{% else %}}x{{% endif %}}", "{% elif false %}".repeat(count));
    assert_eq!(fill(&elifs(100)), Ok(json!("x")));
    assert!(fill(&elifs(50_000)).unwrap_err().contains("100 `elif`"));
    for nested in ["{% for _ in range(50000) %}{% set n.v = [n.v] %}{% endfor %}", "{% set n.v = n %}"] {
        let text = format!("{{% set n = namespace(v=1) %}}{nested}{{{{ n.v == n.v }}}}");
        assert!(fill(&text).unwrap_err().contains("100 levels"), "{text}");
    }
}

#[test]
fn large_data_is_counted_at_once_and_cannot_be_read_without_end() {
    let map: Value = (0..30_000).map(|n| (format!("k{n}"), 1)).collect();
    let list: Value = (0..50_000).collect();
    let input = json!({"map": map, "list": list, "nested": [list], "twin": [list], "empties": vec![[0; 0]; 50_000]});
    let names = Names::default().with("input", &Arc::new(input));
    let fill = |text: &str| Template::new(text, &env()).unwrap().value(&names).map_err(|error| error.to_string());
    let for_each_key = |tag: &str| format!("{{% for key in input.map %}}{{{{ {tag} }}}}{{% endfor %}}");

    assert_eq!(*fill(&for_each_key("input.map | length")).unwrap(), "30000".repeat(30_000));
    assert_eq!(*fill("{{ (input.nested * 3) | flatten | length }}").unwrap(), 150_000);
    for text in [
        for_each_key("input.empties | flatten | length"),
        for_each_key("input.nested == input.twin"),
        "{{ ([input.list] * 100000) | pprint }}".into(),
        "{{ [input.list] * 100000 ~ '' }}".into(),
        "{{ ([[[0] * 9999] * 9999] * 9999) | upper }}".into(),
    ] {
        assert!(fill(&text).unwrap_err().contains("limit"), "{text}");
    }
}

#[test]
fn a_product_keeps_its_place_among_other_operators() {
    let mut random = fastrand::Rng::with_seed(1);
    let operands = ["2", "3", "-5", "7 | abs", "(1 - 4)", "[2, 3][1]", "(2 * 2)", "- -3", "4 is not odd"];
    let operators = ["*", "*", "*", "+", "-", "//", "%", "/", "==", "and", "or not", "if true else", "~"];
    let mut compared = 0;
    for _ in 0..2000 {
        let mut text = operands[random.usize(..operands.len())].to_owned();
        for _ in 0..4 {
            text += &format!(
                " {} {}",
                operators[random.usize(..operators.len())],
                operands[random.usize(..operands.len())]
            );
        }
        let plain = minijinja::Environment::new()
            .compile_expression(&text)
            .and_then(|plain| plain.eval(()))
            .map(|value| json!(value));
        if let Ok(plain) = plain {
            assert_eq!(fill(&format!("{{{{ {text} }}}}")), Ok(plain), "{text}");
            compared += 1;
        }
    }
    assert!(compared > 1000);
}
