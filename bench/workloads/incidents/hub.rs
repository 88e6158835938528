// A hub for events, on tokio. Its argument picks the planted bug: map, chan or task.
use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, RwLock};
use std::time::Duration;
use tokio::sync::{mpsc, oneshot, Notify};
struct Event {
    id: u64,
    topic: String,
    payload: Vec<u8>,
}
#[inline(never)]
fn decode(id: u64) -> Arc<Event> {
    Arc::new(Event {
        id,
        topic: format!("orders.region-{}", id % 97),
        payload: vec![id as u8; 500 + (id * 7919 % 3000) as usize],
    })
}
struct Pending {
    event: Arc<Event>,
    _reply: oneshot::Sender<()>,
}
struct State {
    bug: String,
    recent: Mutex<VecDeque<Arc<Event>>>,      // bounded; warms
    pending: RwLock<HashMap<u64, Pending>>,   // BUG map
    audit: mpsc::UnboundedSender<Arc<Event>>, // BUG chan
    shutdown: Notify,                         // BUG task
}
async fn heartbeat(st: Arc<State>, ev: Arc<Event>) {
    if st.bug == "task" {
        st.shutdown.notified().await
    } else {
        tokio::time::sleep(Duration::from_millis(50)).await
    }
    std::hint::black_box(ev.id + ev.topic.len() as u64);
}
async fn handle(st: Arc<State>, id: u64) {
    let ev = decode(id);
    if id % 2 == 1 {
        let mut r = st.recent.lock().unwrap();
        r.push_back(ev.clone());
        if r.len() > 3000 {
            r.pop_front();
        }
    }
    let (tx, _rx) = oneshot::channel();
    st.pending.write().unwrap().insert(
        id,
        Pending {
            event: ev.clone(),
            _reply: tx,
        },
    );
    tokio::time::sleep(Duration::from_millis(5)).await;
    let failed = id % 10 == 0;
    if failed {
        let _ = st.audit.send(ev.clone());
        tokio::spawn(heartbeat(st.clone(), ev.clone()));
    }
    if !(failed && st.bug == "map") {
        if let Some(p) = st.pending.write().unwrap().remove(&id) {
            std::hint::black_box(p.event.payload.len());
        }
    }
}
async fn auditor(mut rx: mpsc::UnboundedReceiver<Arc<Event>>, slow: bool) {
    while let Some(e) = rx.recv().await {
        std::hint::black_box(e.id);
        if slow {
            tokio::time::sleep(Duration::from_millis(200)).await
        }
    }
}
#[tokio::main(flavor = "multi_thread", worker_threads = 4)]
async fn main() {
    let bug = std::env::args().nth(1).unwrap_or_default();
    let (tx, rx) = mpsc::unbounded_channel();
    tokio::spawn(auditor(rx, bug == "chan"));
    let st = Arc::new(State {
        bug,
        recent: Default::default(),
        pending: Default::default(),
        audit: tx,
        shutdown: Notify::new(),
    });
    for id in 1u64.. {
        tokio::spawn(handle(st.clone(), id));
        if id % 10 == 0 {
            tokio::time::sleep(Duration::from_millis(8)).await
        }
    }
}
