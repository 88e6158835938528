// Encode never frees its native block; Decode does.
using System;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
class Svc {
    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Encode() {
        IntPtr p = Marshal.AllocHGlobal(1000);
        Marshal.WriteByte(p, 1);
    } // leak
    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Decode() {
        IntPtr p = Marshal.AllocHGlobal(1000);
        Marshal.FreeHGlobal(p);
    }
    static void Main() {
        while (Console.ReadLine() != null) {
            for (int i = 0; i < 20000; i++) {
                Encode();
                Decode();
            }
            Console.WriteLine("ok");
        }
    }
}
