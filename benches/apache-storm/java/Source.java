import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.storm.spout.SpoutOutputCollector;
import org.apache.storm.task.TopologyContext;
import org.apache.storm.topology.OutputFieldsDeclarer;
import org.apache.storm.topology.base.BaseRichSpout;
import org.apache.storm.tuple.Fields;
import org.apache.storm.tuple.Values;

/**
 * A spout that sends its input several times, timing each pass.
 *
 * <p>A pass ends with a marker. Storm can keep the last tuples in a half-filled batch, so the marker
 * is repeated until the sink has seen it and every tuple is acked.
 */
abstract class Source extends BaseRichSpout {
    static final String END = "end";
    private static final int FEWEST_PASSES = 3;
    /** On two busy cores, the JIT needs most of this long before the rate levels off. */
    private static final long FEWEST_NANOS = 12_000_000_000L;
    private static final String DATA = "data";

    final Order order;
    private final Fields fields;
    private final List<Pass> passes = new ArrayList<>();
    private transient SpoutOutputCollector out;
    transient List<String> lines;
    private int size;
    private int position;
    private int unacked;
    private boolean done;
    long start;

    Source(Order order, String... fields) {
        this.order = order;
        this.fields = new Fields(fields);
    }

    /** The tuple at a position of the input. */
    abstract Values tuple(int position);

    /** Called before each end marker. */
    void beforeMarker() {}

    @Override
    public void open(Map<String, Object> conf, TopologyContext context, SpoutOutputCollector out) {
        this.out = out;
        try {
            lines = order.lines == null ? null : Files.readAllLines(Path.of(order.lines));
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
        size = lines == null ? order.tuples : lines.size();
    }

    @Override
    public void nextTuple() {
        if (done) {
            return;
        }
        if (position < size) {
            if (position == 0) {
                start = System.nanoTime();
            }
            unacked += order.acked ? 1 : 0;
            out.emit(tuple(position++), order.acked ? DATA : null);
        } else if (unacked > 0 || Pass.FINISHED.isEmpty()) {
            beforeMarker();
            out.emit(END, new Values(passes.size()), order.acked ? END : null);
        } else {
            finishPass();
        }
    }

    private void finishPass() {
        Pass pass = Pass.FINISHED.remove();
        pass.nanos = System.nanoTime() - start;
        passes.add(pass);
        position = 0;
        done = passes.size() >= FEWEST_PASSES && passes.stream().mapToLong(p -> p.nanos).sum() >= FEWEST_NANOS;
        if (done) {
            try {
                Path partial = Path.of(order.report + ".partial");
                Files.writeString(Path.of(order.report + ".pid"), "" + ProcessHandle.current().pid());
                new ObjectMapper().writeValue(partial.toFile(), passes);
                Files.move(partial, Path.of(order.report));
            } catch (IOException e) {
                throw new UncheckedIOException(e);
            }
        }
    }

    /** Spares the three seconds that the worker would take over its shutdown. */
    @Override
    public void close() {
        Runtime.getRuntime().halt(0);
    }

    @Override
    public void ack(Object id) {
        if (DATA.equals(id)) {
            unacked--;
        }
    }

    @Override
    public void fail(Object id) {
        throw new IllegalStateException("a tuple failed");
    }

    @Override
    public void declareOutputFields(OutputFieldsDeclarer declarer) {
        declarer.declare(fields);
        declarer.declareStream(END, new Fields("pass"));
    }
}
