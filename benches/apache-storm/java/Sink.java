import java.util.HashSet;
import java.util.Map;
import java.util.Set;
import org.apache.storm.task.OutputCollector;
import org.apache.storm.task.TopologyContext;
import org.apache.storm.tuple.Tuple;

/** The last bolt. It finishes a pass once every task that feeds it has sent that pass's marker. */
abstract class Sink extends Stage {
    transient Pass pass;
    private final Set<Integer> ended = new HashSet<>();
    private int senders;
    private int number;

    Sink(Order order) {
        super(order);
    }

    /**
     * Adds the bolt's totals to {@link #pass}, and zeroes them. The keys stay: a pass is much shorter
     * than the full job, and inserting them again would weigh on it unfairly.
     */
    void finish() {}

    @Override
    public void prepare(Map<String, Object> conf, TopologyContext context, OutputCollector out) {
        super.prepare(conf, context, out);
        pass = new Pass();
        for (var stream : context.getThisSources().keySet()) {
            if (stream.get_streamId().equals(Source.END)) {
                senders = context.getComponentTasks(stream.get_componentId()).size();
            }
        }
    }

    @Override
    final void end(Tuple marker) {
        if (marker.getInteger(0) == number && ended.add(marker.getSourceTask()) && ended.size() == senders) {
            finish();
            Pass.FINISHED.add(pass);
            pass = new Pass();
            ended.clear();
            number++;
        }
    }
}
