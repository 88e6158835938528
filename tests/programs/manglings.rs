mod store {
    #[inline(never)]
    pub fn grow<T: Clone>(item: T) -> Vec<T> {
        vec![item; 1000]
    }
}

fn main() {
    std::mem::forget(store::grow(7u32));
}
