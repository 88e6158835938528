// Sessions that are never closed keep their Inflaters, and reply keeps direct buffers. The cache
// of pages is bounded.
import java.nio.*;
import java.util.*;
import java.util.concurrent.*;
import java.util.zip.*;
public class Svc {
    static final Map<Long, Session> sessions = new ConcurrentHashMap<>();
    static final Map<Long, ByteBuffer> pages =
        Collections.synchronizedMap(new LinkedHashMap<>(16, .75f, true) {
            protected boolean removeEldestEntry(Map.Entry<Long, ByteBuffer> e) {
                return size() > 200;
            }
        });
    static final List<ByteBuffer> retries = Collections.synchronizedList(new ArrayList<>());
    static byte[] packed;
    static class Buffers {
        static ByteBuffer direct(int n) {
            return ByteBuffer.allocateDirect(n);
        }
    }
    static class Session {
        Inflater inf = new Inflater();
        int decode(byte[] in) throws Exception {
            inf.setInput(in);
            byte[] o = new byte[4096];
            return inf.inflate(o);
        }
        void close() {
            inf.end();
        }
    }
    static void loadPage(long id) {
        pages.computeIfAbsent(id % 400, k -> Buffers.direct(16384));
    }
    static void reply(long id) {
        if (id % 25 == 0)
            retries.add(Buffers.direct(32768));
    } // BUG 2: never drained
    static void handle(long id) throws Exception {
        Session s = new Session();
        sessions.put(id, s);
        s.decode(packed);
        loadPage(id);
        reply(id);
        if (id % 20 == 0)
            return; // BUG 1: skips close
        sessions.remove(id).close();
    }
    public static void main(String[] a) throws Exception {
        Deflater d = new Deflater();
        byte[] raw = new byte[50000];
        new Random(1).nextBytes(raw);
        d.setInput(raw);
        d.finish();
        byte[] b = new byte[60000];
        packed = Arrays.copyOf(b, d.deflate(b));
        d.end();
        ExecutorService ex = Executors.newFixedThreadPool(4);
        for (long i = 0;; i++) {
            long id = i;
            ex.submit(() -> {
                handle(id);
                return null;
            });
            if (i % 5 == 0)
                Thread.sleep(10);
        }
    }
}
