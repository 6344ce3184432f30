import java.util.Map;
import org.apache.storm.task.OutputCollector;
import org.apache.storm.task.TopologyContext;
import org.apache.storm.topology.OutputFieldsDeclarer;
import org.apache.storm.topology.base.BaseRichBolt;
import org.apache.storm.tuple.Fields;
import org.apache.storm.tuple.Tuple;
import org.apache.storm.tuple.Values;

/** A bolt that passes end markers on, and anchors and acks only when the run is acked. */
abstract class Stage extends BaseRichBolt {
    final Order order;
    private final Fields fields;
    transient OutputCollector out;

    Stage(Order order, String... fields) {
        this.order = order;
        this.fields = new Fields(fields);
    }

    abstract void process(Tuple input);

    void end(Tuple marker) {
        out.emit(Source.END, marker, marker.getValues());
    }

    final void emit(Tuple input, Values values) {
        if (order.acked) {
            out.emit(input, values);
        } else {
            out.emit(values);
        }
    }

    @Override
    public void prepare(Map<String, Object> conf, TopologyContext context, OutputCollector out) {
        this.out = out;
    }

    @Override
    public final void execute(Tuple input) {
        if (Source.END.equals(input.getSourceStreamId())) {
            end(input);
        } else {
            process(input);
        }
        if (order.acked) {
            out.ack(input);
        }
    }

    @Override
    public void declareOutputFields(OutputFieldsDeclarer declarer) {
        declarer.declare(fields);
        declarer.declareStream(Source.END, new Fields("pass"));
    }
}
