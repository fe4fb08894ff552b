//! Teams and topics.

use serde_json::json;
use stepkeep::model::{Message, Reply};
use stepkeep::testing::{Script, replay};
use stepkeep::{Agent, ErrorKind, Runtime, Team};

#[tokio::test]
async fn a_team_keeps_its_conversations_and_turns_go_in_order() {
    let send = |to| Reply::call("send_message", json!({"to": to, "message": "7?"}));
    let replies = [
        send("billing"),
        send("law"),
        Reply::text("legal"),
        Reply::text("paid"),
        Reply::text("done"),
        Reply::text("sent"),
    ];
    let script = Script::new(replies);
    let runtime = Runtime::builder().script(script.clone()).in_memory();
    let team = Team::new("shop")
        .role(Agent::new("desk", ""), &["billing"])
        .role(Agent::new("billing", ""), &["law"])
        .peer("law", &Agent::new("lawyer", "").into())
        .inbox("billing", |message| message.contains("invoice"))
        .build()
        .unwrap();
    let topic = runtime.topic("ann", "order");
    let (first, second) =
        (topic.start(&team, "help".into()).await.unwrap(), topic.start(&team, "invoice".into()).await.unwrap());
    assert_eq!(
        (second.output::<String>().await.unwrap(), first.output::<String>().await.unwrap()),
        ("sent".into(), "done".into())
    );
    assert_eq!(script.heard()[5], [Message::User("invoice".into())]);

    let kept = topic.conversations().await.unwrap();
    let lawyers = kept.iter().find(|conversation| conversation.owner == "lawyer").unwrap();
    let said: Vec<_> = lawyers.messages.iter().map(|said| [&said.from, &said.text]).collect();
    assert_eq!((kept.len(), json!(said)), (6, json!([["shop.billing", "7?"], ["lawyer", "legal"]])));
    replay(&first.export().await.unwrap(), &team).await.unwrap();
}

#[test]
fn a_team_that_names_nobody_is_refused() {
    let role = |talks_to| Team::new("t").role(Agent::new("a", ""), talks_to);
    for team in [Team::new("t"), role(&["b"]), role(&[]).inbox("b", |_| true), role(&[]).role(Agent::new("a", ""), &[])]
    {
        assert_eq!(team.build().err().unwrap().kind(), ErrorKind::Refused);
    }
}

#[test]
fn a_team_is_refused_for_what_a_file_would_be() {
    let role = |name| Agent::new(name, "You talk.");
    let peer = stepkeep::Flow::from(role("peer"));
    for (team, why) in [
        (Team::new("t").role(role("a/b"), &[]), "cannot be a role's name"),
        (Team::new("t").role(role("a"), &["a"]), "cannot talk to itself"),
        (Team::new("t").role(role("a"), &["x", "y"]).peer("x", &peer).peer("y", &peer), "also called `peer`"),
    ] {
        assert!(team.build().is_err_and(|error| error.to_string().contains(why)), "{why}");
    }
}
