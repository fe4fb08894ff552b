//! Attachments, search, memory, skills, the shell, the window and steering.

use serde_json::{Value, json};
use stepkeep::model::{Message, Model, Reply, Request};
use stepkeep::testing::{Script, replay};
use stepkeep::{Agent, Attachment, Context, ErrorKind, Flow, Result, RunOptions, Runtime, Steering, Tool};

use crate::flows::single;

/// One black pixel.
const GIF: &[u8] = b"GIF89a\x01\0\x01\0\x80\0\0\0\0\0\xff\xff\xff,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;";

/// Answers with the names of the files that it was sent whole.
struct Lister;

impl Model for Lister {
    async fn complete(&self, request: Request<'_>) -> Result<Reply> {
        let whole = request.attachments.iter().filter(|(_, file)| file.bytes().as_deref() == Some(GIF));
        Ok(Reply::text(whole.map(|(_, file)| file.name()).collect::<Vec<_>>().join(" ")))
    }
}

fn results(messages: &[Message]) -> Vec<&str> {
    let results = messages.iter().filter_map(|message| match message {
        Message::Results(results) => Some(results),
        _ => None,
    });
    results.flatten().map(|result| result.text.as_str()).collect()
}

#[tokio::test]
async fn a_model_gets_the_files_of_an_input_and_of_a_task() {
    let runtime = Runtime::builder().provider("lister", Lister).default_model("lister:1").in_memory();
    let (reader, topic) = (Agent::new("reader", ""), runtime.topic("ann", "t"));
    let start = async |bytes| {
        let options = RunOptions::default().user("ann").topic("t").attach(Attachment::new("a.gif", bytes));
        runtime.start_with(options, &reader.clone().into(), "Read.".to_owned()).await
    };
    let run = start(GIF).await.unwrap();
    assert_eq!(run.output::<String>().await.unwrap(), "a.gif");
    let stored = &topic.conversations().await.unwrap()[0].messages[0].attachments[0];
    assert_eq!((stored.bytes(), run.attachment(stored).await.unwrap()), (None, GIF.to_vec()));

    let refusal = start(&GIF[..20]).await.err().unwrap();
    assert!(refusal.kind() == ErrorKind::Refused && refusal.to_string().contains("`a.gif` is damaged"), "{refusal}");

    let flow = single(|cx: Context, ()| async move {
        Ok(cx.task_with::<String>(&Agent::new("reader", ""), "Read.", vec![Attachment::new("b.gif", GIF)]).await?)
    });
    let run = runtime.start(&flow, ()).await.unwrap();
    assert_eq!(run.output::<String>().await.unwrap(), "b.gif");
    replay(&run.export().await.unwrap(), &flow).await.unwrap();
}

#[tokio::test]
async fn an_agent_searches_loads_a_skill_and_remembers() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("style")).unwrap();
    std::fs::write(folder.path().join("style/SKILL.md"), "---\ndescription: How we write.\n---\nBe brief.").unwrap();
    std::fs::write(folder.path().join("login.md"), "Resetting your password").unwrap();
    let script = Script::new([
        Reply::call("find", json!({"query": "reset"})),
        Reply::call("load_skill", json!({"name": "style"})),
        Reply::call("remember", json!({"text": "Lives in Graz"})),
        Reply::text("done"),
    ]);
    let runtime = Runtime::builder().script(script.clone()).in_memory();
    let tools = json!([{"type": "search", "name": "find", "root": folder.path()}, {"type": "memory"}]);
    let clerk = Flow::from(Agent::new("clerk", "").tools(&runtime.tools(tools).unwrap()).skills(folder.path()));
    let run = runtime.start_with(RunOptions::default().user("ann"), &clerk, "Go.".into()).await.unwrap();
    run.output::<String>().await.unwrap();
    let found = json!([{"file": "login.md", "text": "Resetting your password"}]).to_string();
    assert_eq!(results(&script.heard()[3])[..2], [&found, "Be brief."]);
    replay(&run.export().await.unwrap(), &clerk).await.unwrap();

    let [memory] = &runtime.memories("ann").await.unwrap()[..] else { panic!("there should be one") };
    assert_eq!((&*memory.agent, &*memory.text), ("clerk", "Lives in Graz"));
    assert!(!runtime.delete_memory("bo", &memory.id).await.unwrap());
    assert!(runtime.delete_memory("ann", &memory.id).await.unwrap());
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_shell_is_confined_and_its_host_is_not() {
    let other = tempfile::tempdir().unwrap();
    let file = other.path().join("made");
    let command = format!("touch here && touch {}", file.display());
    let script = Script::new([Reply::call("shell", json!({"command": command})), Reply::text("done")]);
    let runtime = Runtime::builder().script(script.clone()).in_memory();
    let worker = Agent::new("worker", "").tools(&runtime.tools(json!([{"type": "shell"}])).unwrap());
    runtime.start(&worker.into(), "Go.".to_owned()).await.unwrap().output::<String>().await.unwrap();
    assert!(results(&script.heard()[1])[0].contains("made': Permission denied") && !file.exists());
    std::fs::write(file, "").unwrap();
}

#[tokio::test]
async fn a_window_in_tokens_bounds_each_request() {
    let looks = (0..20).map(|page| Reply::call("look", json!({"page": page})));
    let script = Script::new(looks.chain([Reply::text("done")]));
    let look = Tool::new("look", "", |_: Value, _| async { Ok("line\n".repeat(5000)) }).read();
    let worker = Agent::new("worker", "").tool(look).context_window(4000);
    let run = Runtime::builder().script(script.clone()).in_memory().start(&worker.into(), "Go.".to_owned()).await;
    assert_eq!(run.unwrap().output::<String>().await.unwrap(), "done");
    assert!(script.heard().iter().all(|messages| results(messages).concat().len() <= 12_000));
}

#[tokio::test]
async fn a_message_interrupts_a_turn_that_waits_for_approval() {
    let script = Script::new([Reply::call("send", json!({})), Reply::text("not sent")]);
    let send = Tool::new("send", "", |_: Value, _| async { Ok("sent".to_owned()) });
    let clerk = Flow::from(Agent::new("clerk", "").tool(send));
    let run = Runtime::builder().script(script.clone()).in_memory().start(&clerk, "Send.".into()).await.unwrap();
    assert_eq!(run.wait().await.unwrap().gates.len(), 1);
    run.steer(Steering::new("Do not.").interrupt()).await.unwrap();
    assert_eq!(run.output::<String>().await.unwrap(), "not sent");
    let heard = &script.heard()[1];
    assert!(results(heard)[0].contains("interrupted") && heard.last() == Some(&Message::User("Do not.".into())));
    assert_eq!(run.steer("Too late.").await.unwrap_err().kind(), ErrorKind::Refused);
    replay(&run.export().await.unwrap(), &clerk).await.unwrap();
}
