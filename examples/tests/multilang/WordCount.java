import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.apache.storm.Config;
import org.apache.storm.StormSubmitter;
import org.apache.storm.generated.KillOptions;
import org.apache.storm.spout.ShellSpout;
import org.apache.storm.task.ShellBolt;
import org.apache.storm.topology.BasicOutputCollector;
import org.apache.storm.topology.IRichBolt;
import org.apache.storm.topology.IRichSpout;
import org.apache.storm.topology.OutputFieldsDeclarer;
import org.apache.storm.topology.TopologyBuilder;
import org.apache.storm.topology.base.BaseBasicBolt;
import org.apache.storm.tuple.Fields;
import org.apache.storm.tuple.Tuple;
import org.apache.storm.tuple.Values;
import org.apache.storm.utils.NimbusClient;
import org.apache.storm.utils.Utils;

/** Counts words in Storm with a Rust spout and a Rust bolt. Arguments: the Rust program, a file for the counts, the sentences. */
public final class WordCount {
    static final class Sentences extends ShellSpout implements IRichSpout {
        Sentences(String program) {
            super(program, "sentences");
            changeChildCWD(false);
        }

        public void declareOutputFields(OutputFieldsDeclarer declarer) {
            declarer.declare(new Fields("text"));
        }

        public Map<String, Object> getComponentConfiguration() {
            return null;
        }
    }

    static final class Split extends BaseBasicBolt {
        public void execute(Tuple tuple, BasicOutputCollector out) {
            for (String word : tuple.getString(0).split(" ")) {
                out.emit(new Values(word.length(), word));
            }
        }

        public void declareOutputFields(OutputFieldsDeclarer declarer) {
            declarer.declare(new Fields("length", "word"));
        }
    }

    static final class Count extends ShellBolt implements IRichBolt {
        Count(String program) {
            super(program, "count");
            changeChildCWD(false);
        }

        public void declareOutputFields(OutputFieldsDeclarer declarer) {
            declarer.declare(new Fields("word", "count"));
        }

        public Map<String, Object> getComponentConfiguration() {
            return null;
        }
    }

    /** Writes the counts once it has had every word. */
    static final class Report extends BaseBasicBolt {
        private final TreeMap<String, Object> counts = new TreeMap<>();
        private final String file;
        private int left;

        Report(String file, int words) {
            this.file = file;
            this.left = words;
        }

        public void execute(Tuple tuple, BasicOutputCollector out) {
            counts.put(tuple.getString(0), tuple.getValue(1));
            if (--left == 0) {
                try {
                    Path partial = Files.writeString(Path.of(file + ".partial"), counts.toString());
                    Files.move(partial, Path.of(file), StandardCopyOption.ATOMIC_MOVE);
                } catch (java.io.IOException error) {
                    throw new java.io.UncheckedIOException(error);
                }
            }
        }

        public void declareOutputFields(OutputFieldsDeclarer declarer) {}
    }

    public static void main(String[] args) throws Exception {
        List<String> sentences = List.of(args).subList(2, args.length);
        TopologyBuilder builder = new TopologyBuilder();
        builder.setSpout("sentences", new Sentences(args[0]));
        builder.setBolt("split", new Split(), 2).shuffleGrouping("sentences");
        builder.setBolt("count", new Count(args[0]), 2).fieldsGrouping("split", new Fields("word"));
        builder.setBolt("report", new Report(args[1], String.join(" ", sentences).split(" ").length)).globalGrouping("count");
        Config config = new Config();
        config.put("sentences", sentences);
        config.setMessageTimeoutSecs(120);

        String name = "rust-words-" + ProcessHandle.current().pid();
        StormSubmitter.submitTopology(name, config, builder.createTopology());
        for (int tries = 0; tries < 1800 && !Files.exists(Path.of(args[1])); tries++) {
            Thread.sleep(100);
        }
        try (NimbusClient nimbus = NimbusClient.Builder.withConf(Utils.readStormConfig()).build()) {
            KillOptions now = new KillOptions();
            now.set_wait_secs(0);
            nimbus.getClient().killTopologyWithOpts(name, now);
        }
    }
}
