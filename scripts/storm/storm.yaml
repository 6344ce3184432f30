# Shared by every daemon. The short times make failures and new topologies show within seconds.
storm.zookeeper.servers: ["127.0.0.1"]
nimbus.seeds: ["127.0.0.1"]
storm.local.hostname: "127.0.0.1"
nimbus.monitor.freq.secs: 2
nimbus.supervisor.timeout.secs: 15
nimbus.task.timeout.secs: 15
nimbus.task.launch.secs: 20
supervisor.monitor.frequency.secs: 1
# Nimbus blacklists by host, so killing one Supervisor would bar the other too, for half an hour.
blacklist.scheduler.tolerance.count: 1000
