//! An agent's conversation over several runs.

use serde_json::json;
use stepkeep_core::{Edition, Secrets, Status};
use stepkeep_engine::DriveOptions;
use stepkeep_llm::{Class, Message, ModelError, Request};

use crate::world::{APPROVE, World, calls, last_told, says};

fn on_topic() -> World {
    let mut world = World::new(0);
    world.topic = Some("t".into());
    world
}

fn told(request: &Request) -> Vec<String> {
    let texts = request
        .messages
        .iter()
        .filter_map(|message| if let Message::User { text, .. } = &**message { Some(text.clone()) } else { None });
    texts.collect()
}

fn last_request(world: &World) -> Request {
    world.outside.lock().requests.last().unwrap().clone()
}

#[tokio::test(start_paused = true)]
async fn a_turn_replays_without_its_history_and_a_fork_adds_nothing_to_it() {
    let world = on_topic();
    let agent = world.agent("");
    for message in ["one", "two", "three"] {
        world.tell(&agent, message).await;
    }
    assert!(!json!(world.records("three").await).to_string().contains("\"two\""));
    world.assert_run_replays("two", &agent).await;

    let past = world.engine().prepare_fork("two", &*agent.flow(), Some("a".into())).await.unwrap();
    world.start_with("fork", &agent, json!({"message": "two"}), Some(past)).await;
    world.drive("fork", &agent).await;
    assert_eq!((world.model_calls(), told(&last_request(&world))), (4, vec!["one".to_owned(), "two".into()]));
    assert_eq!(world.conversations().await, json!({"a>user": ["one", "one", "two", "two", "three", "three"]}));
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_turn_keeps_the_results_that_came_and_closes_the_rest() {
    let world = on_topic();
    let agent = world.agent("");
    world.script(|request| match last_told(request).as_str() {
        "go" => Ok(calls(&[("pay", json!({"n": 1})), ("pay", json!({"n": 2}))])),
        other => Ok(says(other)),
    });
    let gates = world.tell(&agent, "go").await.gates;
    world.decide("go", gates[1].id, APPROVE).await;
    world.drive("go", &agent).await;
    world.engine().cancel("go", "test", false).await.unwrap();

    assert_eq!(*world.tell(&agent, "again").await.output, "again");
    let Message::Tool { results } = &*last_request(&world).messages[2] else { panic!("the calls have no results") };
    assert!(results[0].failed && results[0].text.contains("no result"));
    assert_eq!((results[1].failed, results[1].text.as_str()), (false, "2"));
}

#[tokio::test(start_paused = true)]
async fn a_failed_turn_frees_the_topic_and_is_whole_once_resumed() {
    let world = on_topic();
    let agent = world.agent("");
    world.script(|_| Err(ModelError::new(Class::Invalid, "no")));
    assert_eq!(world.tell(&agent, "one").await.status, Status::Failed);
    world.script(|request| Ok(says(&format!("re {}", last_told(request)))));
    world.tell(&agent, "two").await;
    world.drive("one", &agent).await;
    assert_eq!(told(&last_request(&world)), ["one"]);
    world.tell(&agent, "three").await;
    assert_eq!(*last_request(&world).messages[1], Message::assistant("re one"));
    assert_eq!(told(&last_request(&world)), ["one", "two", "three"]);
}

#[tokio::test(start_paused = true)]
async fn one_summary_serves_several_turns_and_the_whole_stays_readable() {
    let world = on_topic();
    let agent = world.agent("state: {context_window: {max_messages: 10, strategy: summarization}}");
    world.script(|request| Ok(says(if request.system == "a" { "ok" } else { "the gist" })));
    for n in 0..8 {
        world.tell(&agent, &format!("m{n}")).await;
        world.assert_run_replays(&format!("m{n}"), &agent).await;
    }
    let summaries: Vec<_> =
        world.outside.lock().requests.iter().filter(|request| request.system != "a").map(told).collect();
    assert!(summaries.len() == 1 && summaries[0][0].contains("m2") && !summaries[0][0].contains("m3"), "{summaries:?}");
    let last = told(&last_request(&world));
    assert!(last[0].ends_with("the gist") && last[1..] == ["m3", "m4", "m5", "m6", "m7"], "{last:?}");
    assert_eq!(world.conversations().await["a>user"].as_array().unwrap().len(), 16);
}

#[tokio::test(start_paused = true)]
async fn an_overflow_trims_for_good_and_tries_again() {
    let world = on_topic();
    let agent = world.agent("");
    world.script(
        |request| if told(request).len() > 4 { Err(ModelError::new(Class::Overflow, "long")) } else { Ok(says("ok")) },
    );
    for n in 0..6 {
        assert_eq!(world.tell(&agent, &format!("m{n}")).await.status, Status::Completed);
    }
    assert_eq!(world.model_calls(), 7);
    assert_eq!(told(&last_request(&world)), ["m2", "m3", "m4", "m5"]);
    world.assert_run_replays("m4", &agent).await;
    world.script(|_| Err(ModelError::new(Class::Overflow, "long")));
    assert_eq!(world.tell(&agent, "huge").await.status, Status::Failed);
}

#[tokio::test(start_paused = true)]
async fn a_message_that_overflows_by_itself_costs_no_memory() {
    let world = on_topic();
    let agent = world.agent("");
    world.script(|request| {
        if request.input_tokens() > 1000 { Err(ModelError::new(Class::Overflow, "long")) } else { Ok(says("ok")) }
    });
    world.tell(&agent, "one").await;
    world.start_with("huge", &agent, json!({"message": "x".repeat(9000)}), None).await;
    assert_eq!(world.drive("huge", &agent).await.status, Status::Failed);
    world.tell(&agent, "two").await;
    assert_eq!(told(&last_request(&world)), ["one".into(), "x".repeat(200) + "…", "two".into()]);
}

#[tokio::test(start_paused = true)]
async fn an_outage_during_a_summary_loses_no_turn_and_a_long_summary_is_cut() {
    let world = on_topic();
    let agent = world.agent("state: {context_window: {max_messages: 4, max_tokens: 400, strategy: summarization}}");
    world.tell(&agent, "one").await;
    world.tell(&agent, "two").await;
    world.script(|_| Err(ModelError::new(Class::Transient, "down")));
    assert_eq!(world.tell(&agent, "three").await.status, Status::Failed);
    world.script(|request| Ok(says(&told(request)[0].repeat(99))));
    world.drive("three", &agent).await;
    let summary = told(&last_request(&world)).remove(0);
    assert!(summary.contains("User: one") && summary.len() < 400, "{summary}");
}

#[tokio::test(start_paused = true)]
async fn a_turn_that_outlasts_its_conversation_reads_no_later_one() {
    let world = on_topic();
    let (agent, engine) = (world.agent(""), world.engine());
    world.tell(&agent, "old").await;
    world.script(|_| Err(ModelError::new(Class::Invalid, "no")));
    world.tell(&agent, "failed").await;
    let kept = engine.store().conversations();
    kept.delete(&kept.list(Default::default()).await.unwrap()[0].1).await.unwrap();
    world.script(|_| Ok(says("ok")));
    world.tell(&agent, "new").await;
    world.drive("failed", &agent).await;
    assert_eq!(told(&last_request(&world)), ["failed"]);
    world.tell(&agent, "last").await;
    assert_eq!(told(&last_request(&world)), ["new", "(This message has been deleted.)", "last"]);
}

#[tokio::test(start_paused = true)]
async fn in_the_first_edition_an_overflow_shortens_older_results_and_keeps_their_calls() {
    let mut world = World::new(0);
    world.edition = Edition::First;
    world.script(|request| match request.messages.len() {
        _ if request.input_tokens() > 1600 => Err(ModelError::new(Class::Overflow, "long")),
        ..5 => Ok(calls(&[("look", json!({}))])),
        _ => Ok(says("done")),
    });
    world.service(|_, _| Ok("x".repeat(3000).into()));
    let report = world.tell(&world.agent(""), "go").await;
    assert_eq!((&*report.output, report.warnings.len()), (&json!("done"), 1));
    assert_eq!(
        last_request(&world).messages.iter().map(|message| message.bytes() > 300).collect::<Vec<_>>(),
        [false, false, false, false, true]
    );
}

#[tokio::test(start_paused = true)]
async fn a_cached_answer_does_not_cross_conversations() {
    let mut world = on_topic();
    let agent = world.agent("cache: 1h");
    world.script(|request| Ok(says(&told(request).join("+"))));
    for topic in ["x", "y"] {
        world.topic = Some(topic.into());
        world.tell(&agent, topic).await;
        world.start_with(&format!("{topic}2"), &agent, json!({"message": "same"}), None).await;
        assert_eq!(*world.drive(&format!("{topic}2"), &agent).await.output, format!("{topic}+same"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_stateless_agent_keeps_nothing() {
    for spec in ["state: {mode: stateless}", "memory: {enabled: false}"] {
        let world = on_topic();
        let agent = world.agent(spec);
        world.tell(&agent, "one").await;
        world.start_with("two", &agent, json!({"message": "two"}), None).await;
        world
            .engine()
            .drive("two", agent.flow(), DriveOptions { secrets: Secrets::default(), ..DriveOptions::default() })
            .await
            .unwrap();
        assert_eq!((told(&last_request(&world)), world.conversations().await), (vec!["two".to_owned()], json!({})));
    }
}
