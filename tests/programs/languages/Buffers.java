import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;

public class Buffers {
    static List<ByteBuffer> kept = new ArrayList<>();

    static void keepBuffer() {
        kept.add(ByteBuffer.allocateDirect(4096));
    }

    public static void main(String[] arguments) {
        for (int i = 0; i < 5000; i++)
            keepBuffer();
    }
}
