import java.util.ArrayList;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;

/** One run through the input. Its checksums are those of {@code Tally} in the jobs crate. */
public final class Pass {
    /** The topology has one worker, so the sink hands each pass to the spout through memory. */
    static final Queue<Pass> FINISHED = new ConcurrentLinkedQueue<>();

    static final long GOLDEN = 0x9e3779b97f4a7c15L;

    public long rows;
    public long sum;
    public long nanos;
    public final List<Long> latencies = new ArrayList<>();

    static long mix(long x) {
        x = (x ^ (x >>> 32)) * GOLDEN;
        x = (x ^ (x >>> 29)) * GOLDEN;
        return x ^ (x >>> 32);
    }

    void row(long hash) {
        rows++;
        sum += hash;
    }

    void sum(long key, long total) {
        row(mix(mix(key) ^ total));
    }

    void word(String word, long count) {
        sum(word.chars().asLongStream().reduce(0, (hash, c) -> hash * 131 + c), count);
    }
}
