// decodeBody never ends its Inflaters, and frame keeps direct buffers; decodeHeader holds nothing.
import java.util.*;
import java.util.zip.*;
import java.nio.*;
public class Leak {
    static List<Object> held = new ArrayList<>();
    static byte[] z = new byte[2000];
    static int zn;
    static void decodeBody() throws Exception {
        Inflater i = new Inflater();
        i.setInput(z, 0, zn);
        i.inflate(new byte[1000]);
        held.add(i);
    } // never end()ed
    static void decodeHeader() throws Exception {
        Inflater i = new Inflater();
        i.setInput(z, 0, zn);
        i.inflate(new byte[1000]);
        i.end();
    }
    static void frame() {
        held.add(ByteBuffer.allocateDirect(16384));
    }
    public static void main(String[] a) throws Exception {
        Deflater d = new Deflater();
        d.setInput(new byte[100000]);
        d.finish();
        zn = d.deflate(z);
        d.end();
        Thread t = new Thread(() -> {
            try {
                for (;;) {
                    decodeHeader();
                    decodeBody();
                    frame();
                    Thread.sleep(5);
                }
            } catch (Exception e) {
                e.printStackTrace();
            }
        }, "http-worker-1");
        t.start();
        t.join();
    }
}
