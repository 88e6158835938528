// holders by_id|by_user: every session goes into two maps of Arc, and one in ten stays in the named one.
use std::collections::{BTreeMap, HashMap};
use std::io::BufRead;
use std::sync::{Arc, LazyLock, Mutex};

struct Session {
    id: u64,
    buf: Vec<u8>,
}

static BY_ID: LazyLock<Mutex<HashMap<u64, Arc<Session>>>> = LazyLock::new(Default::default);
static BY_USER: Mutex<BTreeMap<String, Arc<Session>>> = Mutex::new(BTreeMap::new());

#[inline(never)]
fn make_session(id: u64) -> Arc<Session> {
    Arc::new(Session { id, buf: vec![1; 4096] })
}

#[inline(never)]
fn serve(id: u64, mode: &str) {
    let session = make_session(id);
    let user = format!("user-{}-{}", session.id, session.buf.len());
    BY_ID.lock().unwrap().insert(id, session.clone());
    BY_USER.lock().unwrap().insert(user.clone(), session);
    if id % 10 != 0 || mode != "by_id" {
        BY_ID.lock().unwrap().remove(&id);
    }
    if id % 10 != 0 || mode != "by_user" {
        BY_USER.lock().unwrap().remove(&user);
    }
}

fn main() {
    let mode = std::env::args().nth(1).unwrap();
    let mut lines = std::io::stdin().lock().lines();
    for round in 0.. {
        for id in 0..1000 {
            serve(round * 1000 + id, &mode);
        }
        println!("ready");
        if lines.next().is_none() {
            break;
        }
    }
}
