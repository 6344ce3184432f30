import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectReader;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.HashMap;
import java.util.concurrent.locks.LockSupport;
import org.apache.storm.topology.BoltDeclarer;
import org.apache.storm.topology.TopologyBuilder;
import org.apache.storm.tuple.Fields;
import org.apache.storm.tuple.Tuple;
import org.apache.storm.tuple.Values;

/** The five topologies, with the user logic of the jobs crate. */
final class Jobs {
    static TopologyBuilder build(Order order) {
        TopologyBuilder topology = new TopologyBuilder();
        switch (order.workload) {
            case "word-count" -> wordCount(topology, order);
            case "pipeline" -> pipeline(topology, order);
            case "keyed-sum" -> keyedSum(topology, order);
            case "ad-events" -> adEvents(topology, order);
            case "latency" -> latency(topology, order);
            default -> throw new IllegalArgumentException("unknown workload " + order.workload);
        }
        return topology;
    }

    /** Declares a bolt that hears the end markers of {@code from}. */
    private static BoltDeclarer bolt(TopologyBuilder topology, String from, String name, Stage bolt, int executors) {
        return topology.setBolt(name, bolt, executors).allGrouping(from, Source.END);
    }

    private static Source lines(Order order) {
        return new Source(order, "line") {
            @Override
            Values tuple(int position) {
                return new Values(lines.get(position));
            }
        };
    }

    private static void threeShuffles(TopologyBuilder topology, Source source, Stage middle, Sink sink) {
        topology.setSpout("source", source);
        bolt(topology, "source", "first", middle, 1).shuffleGrouping("source");
        bolt(topology, "first", "second", middle, 1).shuffleGrouping("first");
        bolt(topology, "second", "sink", sink, 1).shuffleGrouping("second");
    }

    private static void wordCount(TopologyBuilder topology, Order order) {
        Stage split = new Stage(order, "word") {
            @Override
            void process(Tuple input) {
                for (String word : input.getString(0).split(" ")) {
                    emit(input, new Values(word));
                }
            }
        };
        Sink count = new Sink(order) {
            private final HashMap<String, long[]> counts = new HashMap<>();

            @Override
            void process(Tuple input) {
                counts.computeIfAbsent(input.getString(0), word -> new long[1])[0]++;
            }

            @Override
            void finish() {
                counts.forEach((word, count) -> pass.word(word, count[0]));
                counts.values().forEach(count -> count[0] = 0);
            }
        };
        topology.setSpout("source", lines(order));
        bolt(topology, "source", "split", split, 1).shuffleGrouping("source");
        bolt(topology, "split", "count", count, 1).fieldsGrouping("split", new Fields("word"));
    }

    private static void pipeline(TopologyBuilder topology, Order order) {
        Source pairs = new Source(order, "key", "value") {
            @Override
            Values tuple(int position) {
                return new Values((long) position, position * 3L);
            }
        };
        Stage step = new Stage(order, "key", "value") {
            @Override
            void process(Tuple input) {
                Long key = input.getLong(0);
                emit(input, new Values(key, Long.rotateLeft(input.getLong(1), 7) + key));
            }
        };
        Sink sink = new Sink(order) {
            @Override
            void process(Tuple input) {
                pass.row(input.getLong(0) ^ input.getLong(1));
            }
        };
        threeShuffles(topology, pairs, step, sink);
    }

    private static void keyedSum(TopologyBuilder topology, Order order) {
        Source pairs = new Source(order, "key", "value") {
            @Override
            Values tuple(int position) {
                long random = Pass.mix(position);
                long key = ((((random >>> 32) * 1_000_000) >>> 32) + 1) * Pass.GOLDEN;
                return new Values(key ^ (key >>> 32), random & 0xffff);
            }
        };
        Sink sum = new Sink(order) {
            private final HashMap<Long, long[]> sums = new HashMap<>();

            @Override
            void process(Tuple input) {
                sums.computeIfAbsent(input.getLong(0), key -> new long[1])[0] += input.getLong(1);
            }

            @Override
            void finish() {
                sums.forEach((key, total) -> pass.sum(key, total[0]));
                sums.values().forEach(total -> total[0] = 0);
            }
        };
        topology.setSpout("source", pairs);
        bolt(topology, "source", "sum", sum, 1).fieldsGrouping("source", new Fields("key"));
    }

    /** One parsed line. */
    public static final class Event {
        static final ObjectReader READER = new ObjectMapper().readerFor(Event.class);

        public String user_id, page_id, ad_id, ad_type, event_type, ip_address;
        public long event_time;
    }

    private record Window(long campaign, long window) {}

    private static void adEvents(TopologyBuilder topology, Order order) {
        Stage views = new Stage(order, "campaign", "window") {
            @Override
            void process(Tuple input) {
                try {
                    Event event = Event.READER.readValue(input.getString(0));
                    if (event.event_type.equals("view")) {
                        emit(input, new Values(order.campaigns.get(event.ad_id), event.event_time / 10_000));
                    }
                } catch (IOException e) {
                    throw new UncheckedIOException(e);
                }
            }
        };
        Sink count = new Sink(order) {
            private final HashMap<Window, long[]> counts = new HashMap<>();

            @Override
            void process(Tuple input) {
                counts.computeIfAbsent(new Window(input.getLong(0), input.getLong(1)), key -> new long[1])[0]++;
            }

            @Override
            void finish() {
                counts.forEach((key, count) -> pass.sum(Pass.mix(key.campaign) ^ key.window, count[0]));
                counts.values().forEach(count -> count[0] = 0);
            }
        };
        topology.setSpout("source", lines(order));
        // Parsing is most of this job, so it gets both cores.
        bolt(topology, "source", "views", views, 2).shuffleGrouping("source");
        bolt(topology, "views", "count", count, 1).fieldsGrouping("views", new Fields("campaign"));
    }

    private static void latency(TopologyBuilder topology, Order order) {
        Source paced = new Source(order, "number", "sent") {
            @Override
            Values tuple(int position) {
                LockSupport.parkNanos(start + position * 100_000L - System.nanoTime());
                return new Values((long) position, System.nanoTime());
            }

            /** A flood of markers would still be queued when the next pass began. */
            @Override
            void beforeMarker() {
                LockSupport.parkNanos(1_000_000);
            }
        };
        Stage hop = new Stage(order, "number", "sent") {
            @Override
            void process(Tuple input) {
                emit(input, new Values(input.getValue(0), input.getValue(1)));
            }
        };
        Sink sink = new Sink(order) {
            @Override
            void process(Tuple input) {
                if (input.getLong(0) >= order.warmUp) {
                    pass.latencies.add(System.nanoTime() - input.getLong(1));
                }
                pass.row(Pass.mix(input.getLong(0)));
            }
        };
        threeShuffles(topology, paced, hop, sink);
    }
}
