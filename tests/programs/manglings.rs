mod store {
    #[inline(never)]
    pub fn grow<T: Clone>(item: T) -> Vec<T> {
        std::hint::black_box(vec![item; 1000])
    }
}

fn main() {
    std::mem::forget(store::grow(7u32));
}
