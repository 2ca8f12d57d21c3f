PRAGMA application_id = 1450142841;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE activations (id INTEGER PRIMARY KEY, started INTEGER NOT NULL, ended INTEGER) STRICT;
INSERT INTO "activations" VALUES(1,8,12);
INSERT INTO "activations" VALUES(2,16,23);
INSERT INTO "activations" VALUES(3,24,NULL);
INSERT INTO "activations" VALUES(4,30,NULL);
CREATE TABLE agents (id TEXT PRIMARY KEY, state TEXT NOT NULL) STRICT, WITHOUT ROWID;
INSERT INTO "agents" VALUES('counter','{"role":"member","state":{"running":{"id":3,"phase":{"round":{"reply":6,"calls":[{"intent":{"act":{"tool":"write_todos","workspace":"private"}},"fingerprint":847078498,"state":"closed"},{"intent":{"delegate":{"tool":"task","agent":"scout","objective":5,"model":null,"with_context":false}},"fingerprint":2935721549,"state":{"delegated":2}}],"finish":null,"has_setback":false,"fingerprint":2603169072}},"seated":false,"newest_signal":3,"nudge":null,"useful":false,"has_asked":true,"takes_all_mail":false,"only_compacts":false,"subagents":1,"models":[{"name":"scripted","retries":0,"amendments":0,"not_before":0,"given_up":null}],"squeeze":{"window":null,"overflows":0,"is_due":false},"cut_offs":0,"guards":{"rounds":0,"warned_of_last_step":false,"last_rounds":[0,0,0,0],"echoes":[0,0,0,0],"warned_of_repeats":false,"warned_of_hops":false},"tally":{"replies":1,"tool_calls":2,"usage":{"input":0,"cached_input":0,"output":0,"usd":0.0}}}},"since":1798748578125,"wakers":[{"address":{"agent":"pm"},"told_of_failure":false}],"last_request":1,"replies":1,"usage":{"scripted":{"input":0,"cached_input":0,"output":0,"usd":0.0}},"context":{"model":"scripted","bytes":1866,"input":0,"output":0},"fill":{"tokens":467,"window":260000},"digest":null,"cap_doublings":0,"hops":0,"seen":[2603169072]}');
INSERT INTO "agents" VALUES('guide','{"role":"member","state":"quiet","since":1798748578024,"wakers":[],"last_request":0,"replies":0,"usage":{"scripted":{"input":0,"cached_input":0,"output":0,"usd":0.0}},"context":null,"fill":{"tokens":0,"window":0},"digest":null,"cap_doublings":0,"hops":0,"seen":[]}');
INSERT INTO "agents" VALUES('guide~1','{"role":{"chat":{"grants":[]}},"state":"quiet","since":1798748578032,"wakers":[],"last_request":1,"replies":1,"usage":{"scripted":{"input":0,"cached_input":0,"output":0,"usd":0.0}},"context":{"model":"scripted","bytes":1435,"input":0,"output":0},"fill":{"tokens":359,"window":260000},"digest":null,"cap_doublings":0,"hops":0,"seen":[]}');
INSERT INTO "agents" VALUES('pm','{"role":"member","state":"quiet","since":1798748578125,"wakers":[],"last_request":1,"replies":1,"usage":{"scripted":{"input":1000,"cached_input":0,"output":50,"usd":0.0011}},"context":{"model":"scripted","bytes":2505,"input":1000,"output":50},"fill":{"tokens":1050,"window":260000},"digest":null,"cap_doublings":0,"hops":0,"seen":[]}');
INSERT INTO "agents" VALUES('scout','{"role":"member","state":"quiet","since":1798748578024,"wakers":[],"last_request":0,"replies":0,"usage":{"scripted":{"input":0,"cached_input":0,"output":0,"usd":0.0}},"context":null,"fill":{"tokens":0,"window":0},"digest":null,"cap_doublings":0,"hops":0,"seen":[]}');
INSERT INTO "agents" VALUES('scout~2','{"role":{"sub":{"ancestors":["counter"],"call":{"reply":6,"index":1},"model":null}},"state":{"running":{"id":4,"phase":{"round":{"reply":8,"calls":[{"intent":{"act":{"tool":"shell.exec","workspace":"private","touches":{"command_line":{"commands":[["rm","nest"]]}}}},"fingerprint":3762874521,"state":"closed"},{"intent":{"act":{"tool":"shell.exec","workspace":"private","touches":{"command_line":{"commands":[["echo","7","herons"]]}}}},"fingerprint":1077296778,"state":{"asking":1}}],"finish":null,"has_setback":true,"fingerprint":2778448697}},"seated":false,"newest_signal":4,"nudge":null,"useful":false,"has_asked":true,"takes_all_mail":false,"only_compacts":false,"subagents":0,"models":[{"name":"scripted","retries":0,"amendments":0,"not_before":0,"given_up":null}],"squeeze":{"window":null,"overflows":0,"is_due":false},"cut_offs":0,"guards":{"rounds":0,"warned_of_last_step":false,"last_rounds":[0,0,0,0],"echoes":[0,0,0,0],"warned_of_repeats":false,"warned_of_hops":false},"tally":{"replies":1,"tool_calls":2,"usage":{"input":0,"cached_input":0,"output":0,"usd":0.0}}}},"since":1798748578128,"wakers":[],"last_request":1,"replies":1,"usage":{"scripted":{"input":0,"cached_input":0,"output":0,"usd":0.0}},"context":{"model":"scripted","bytes":1823,"input":0,"output":0},"fill":{"tokens":456,"window":260000},"digest":null,"cap_doublings":0,"hops":2,"seen":[]}');
CREATE TABLE approvals (id INTEGER PRIMARY KEY, state TEXT NOT NULL) STRICT;
INSERT INTO "approvals" VALUES(1,'{"id":1,"asked_at":1798748578137,"subject":{"call":{"agent":"scout~2","call":{"reply":8,"index":1},"kind":{"tool":"shell.exec","escape":null,"rule":"command `echo`"}}},"preview":null}');
CREATE TABLE configs (input INTEGER PRIMARY KEY) STRICT;
INSERT INTO "configs" VALUES(1);
CREATE TABLE contents (
    id      INTEGER PRIMARY KEY,
    content TEXT NOT NULL
) STRICT;
INSERT INTO "contents" VALUES(1,'{"text":"What do herons do?"}');
INSERT INTO "contents" VALUES(2,'{"reply":{"text":"Herons wade."}}');
INSERT INTO "contents" VALUES(3,'{"text":"Count the 鷺."}');
INSERT INTO "contents" VALUES(4,'{"reply":{"calls":[{"id":"script_1_0","name":"messages_send","arguments":"{\"recipient\":\"counter\",\"body\":\"Count the 鷺.\"}"},{"id":"script_1_1","name":"coordination_wait_for_signal","arguments":"{}"}]}}');
INSERT INTO "contents" VALUES(5,'{"text":"Go and look."}');
INSERT INTO "contents" VALUES(6,'{"reply":{"calls":[{"id":"script_1_0","name":"write_todos","arguments":"{\"todos\":[{\"content\":\"Count\",\"status\":\"in_progress\"}]}"},{"id":"script_1_1","name":"task","arguments":"{\"subagent_type\":\"scout\",\"description\":\"Go and look.\"}"}]}}');
INSERT INTO "contents" VALUES(7,'{"text":"- [~] Count\n"}');
INSERT INTO "contents" VALUES(8,'{"reply":{"calls":[{"id":"script_1_0","name":"shell_exec","arguments":"{\"command\":\"rm nest\"}"},{"id":"script_1_1","name":"shell_exec","arguments":"{\"command\":\"echo 7 herons\"}"}]}}');
CREATE TABLE events (
    seq   INTEGER PRIMARY KEY,
    input INTEGER NOT NULL,
    at    INTEGER NOT NULL,
    agent TEXT,
    event TEXT NOT NULL
) STRICT;
INSERT INTO "events" VALUES(1,1,1798748577956,NULL,'{"type":"project.configured"}');
INSERT INTO "events" VALUES(2,2,1798748578014,NULL,'{"type":"host.started"}');
INSERT INTO "events" VALUES(3,3,1798748578023,'guide~1','{"type":"chat.opened"}');
INSERT INTO "events" VALUES(4,4,1798748578024,NULL,'{"type":"project.status","status":"running"}');
INSERT INTO "events" VALUES(5,4,1798748578024,'guide','{"type":"timer.set","id":1,"agent":"guide","due":4952348578024,"purpose":{"monitor":{"rule":"0:guide:monitor->pm","attempt":1}}}');
INSERT INTO "events" VALUES(6,4,1798748578024,NULL,'{"type":"message.created","id":1,"from":"user","to":{"agent":"guide~1"},"priority":"P1","kind":"message","body":{"stored":1}}');
INSERT INTO "events" VALUES(7,4,1798748578024,'guide~1','{"type":"signal.created","id":1,"priority":"P1","cause":{"message":{"id":1,"waker":"user"}},"hops":0}');
INSERT INTO "events" VALUES(8,4,1798748578024,'guide~1','{"type":"activation.started","activation":1,"signals":[{"id":1,"priority":"P1","cause":{"message":{"id":1,"waker":"user"}},"hops":0}]}');
INSERT INTO "events" VALUES(9,5,1798748578027,'guide~1','{"type":"model.requested","request":1,"model":"scripted","job":"reply","cap":16384}');
INSERT INTO "events" VALUES(10,6,1798748578032,'guide~1','{"type":"model.replied","reply":2,"usage":{"input":0,"cached_input":0,"output":0,"usd":0.0}}');
INSERT INTO "events" VALUES(11,6,1798748578032,'guide~1','{"type":"message.created","id":2,"from":{"agent":"guide~1"},"to":"user","priority":"P3","kind":"answer","body":{"stored":2}}');
INSERT INTO "events" VALUES(12,6,1798748578032,'guide~1','{"type":"activation.completed","activation":1,"finish":"replied","useful":true,"tally":{"replies":1,"tool_calls":0,"usage":{"input":0,"cached_input":0,"output":0,"usd":0.0}}}');
INSERT INTO "events" VALUES(13,7,1798748578040,NULL,'{"type":"host.stopped"}');
INSERT INTO "events" VALUES(14,8,1798748578078,'pm','{"type":"signal.created","id":2,"priority":"P2","cause":"task","hops":0}');
INSERT INTO "events" VALUES(15,9,1798748578114,NULL,'{"type":"host.started"}');
INSERT INTO "events" VALUES(16,9,1798748578114,'pm','{"type":"activation.started","activation":2,"signals":[{"id":2,"priority":"P2","cause":"task","hops":0}]}');
INSERT INTO "events" VALUES(17,10,1798748578120,'pm','{"type":"model.requested","request":1,"model":"scripted","job":"reply","cap":16384}');
INSERT INTO "events" VALUES(18,11,1798748578125,'pm','{"type":"model.replied","reply":4,"usage":{"input":1000,"cached_input":0,"output":50,"usd":0.0011}}');
INSERT INTO "events" VALUES(19,11,1798748578125,'pm','{"type":"message.created","id":3,"from":{"agent":"pm"},"to":{"agent":"counter"},"priority":"P3","kind":"message","body":{"stored":3}}');
INSERT INTO "events" VALUES(20,11,1798748578125,'counter','{"type":"signal.created","id":3,"priority":"P3","cause":{"message":{"id":3,"waker":{"agent":"pm"}}},"hops":0}');
INSERT INTO "events" VALUES(21,11,1798748578125,'pm','{"type":"tool.completed","call":{"reply":4,"index":0},"outcome":{"sent":3}}');
INSERT INTO "events" VALUES(22,11,1798748578125,'pm','{"type":"tool.completed","call":{"reply":4,"index":1},"outcome":"waiting"}');
INSERT INTO "events" VALUES(23,11,1798748578125,'pm','{"type":"activation.completed","activation":2,"finish":"waiting","useful":true,"tally":{"replies":1,"tool_calls":2,"usage":{"input":1000,"cached_input":0,"output":50,"usd":0.0011}}}');
INSERT INTO "events" VALUES(24,11,1798748578125,'counter','{"type":"activation.started","activation":3,"signals":[{"id":3,"priority":"P3","cause":{"message":{"id":3,"waker":{"agent":"pm"}}},"hops":0}]}');
INSERT INTO "events" VALUES(25,12,1798748578126,'counter','{"type":"model.requested","request":1,"model":"scripted","job":"reply","cap":16384}');
INSERT INTO "events" VALUES(26,13,1798748578128,'counter','{"type":"model.replied","reply":6,"usage":{"input":0,"cached_input":0,"output":0,"usd":0.0}}');
INSERT INTO "events" VALUES(27,13,1798748578128,'counter','{"type":"tool.called","call":{"reply":6,"index":0},"tool":"write_todos"}');
INSERT INTO "events" VALUES(28,13,1798748578128,'counter','{"type":"subagent.started","call":{"reply":6,"index":1},"child":"scout~2"}');
INSERT INTO "events" VALUES(29,13,1798748578128,'scout~2','{"type":"signal.created","id":4,"priority":"P1","cause":{"objective":{"body":5,"context":null}},"hops":1}');
INSERT INTO "events" VALUES(30,13,1798748578128,'scout~2','{"type":"activation.started","activation":4,"signals":[{"id":4,"priority":"P1","cause":{"objective":{"body":5,"context":null}},"hops":1}]}');
INSERT INTO "events" VALUES(31,14,1798748578128,'scout~2','{"type":"model.requested","request":1,"model":"scripted","job":"reply","cap":16384}');
INSERT INTO "events" VALUES(32,15,1798748578133,'counter','{"type":"tool.completed","call":{"reply":6,"index":0},"outcome":{"done":7}}');
INSERT INTO "events" VALUES(33,16,1798748578137,'scout~2','{"type":"model.replied","reply":8,"usage":{"input":0,"cached_input":0,"output":0,"usd":0.0}}');
INSERT INTO "events" VALUES(34,16,1798748578137,'scout~2','{"type":"tool.completed","call":{"reply":8,"index":0},"outcome":{"refused":"command `rm` is denied by this project''s policy"}}');
INSERT INTO "events" VALUES(35,16,1798748578137,'scout~2','{"type":"approval.requested","id":1,"asked_at":1798748578137,"subject":{"call":{"agent":"scout~2","call":{"reply":8,"index":1},"kind":{"tool":"shell.exec","escape":null,"rule":"command `echo`"}}},"preview":null}');
INSERT INTO "events" VALUES(36,17,1798748578145,NULL,'{"type":"host.stopped"}');
CREATE TABLE head (id INTEGER PRIMARY KEY CHECK (id = 1), state TEXT NOT NULL) STRICT;
INSERT INTO "head" VALUES(1,'{"status":"running","paused":false,"hosted":false,"begun":true,"report":null,"last_all_quiet_nudge":null,"last_ids":{"activation":4,"approval":1,"instance":2,"message":3,"signal":4,"timer":1},"is_config_suspect":false,"declined":null,"limit":null,"forgiven":0,"resting":{},"windows":{},"guessed_windows":{}}');
CREATE TABLE inputs (
    seq     INTEGER PRIMARY KEY,
    at      INTEGER NOT NULL, -- milliseconds since the Unix epoch
    version TEXT NOT NULL,    -- the Volery that decided on it
    input   TEXT NOT NULL
) STRICT;
INSERT INTO "inputs" VALUES(1,1798748577956,'0.1.0','{"configure":{"name":"team","task":"Count the birds.","agents":{"pm":{"role":"pm","prompt":"","model":"scripted","tools":["messages.send","coordination.wait_for_signal","completion.submit"],"workspace":"private","mounts":[],"env":{},"summarize_at":"80%","limits":{"usd":0.0,"tokens":0}},"counter":{"role":"counter","prompt":"","model":"scripted","tools":["write_todos","task"],"subagents":["scout"],"workspace":"private","mounts":[],"env":{},"summarize_at":"80%","limits":{"usd":0.0,"tokens":0}},"scout":{"role":"scout","prompt":"","model":"scripted","tools":["shell.exec"],"description":"Looks.","workspace":"private","mounts":[],"env":{},"summarize_at":"80%","limits":{"usd":0.0,"tokens":0}},"guide":{"role":"guide","prompt":"","model":"scripted","tools":["ls"],"workspace":"private","mounts":[],"env":{},"summarize_at":"80%","limits":{"usd":0.0,"tokens":0}}},"watch":{"enabled":true,"debounce":"200ms"},"tools":{"toolpacks":["core","shell"],"allow_hosts":[]},"permissions":{"ask":[{"command":"echo"}],"deny":[{"command":"rm"}]},"channels":["#project","#blocked"],"scheduler":{"kind":"nonpreemptive-signals","max_signals_per_activation":20,"no_effect_nudge":{"enabled":true,"priority":"P2","max_consecutive":0,"initial_delay_ms":30000,"backoff_factor":2.0,"max_delay_ms":300000},"failed_nudge":{"enabled":false,"priority":"P2","max_consecutive":3,"initial_delay_ms":60000,"backoff_factor":2.0,"max_delay_ms":900000},"all_quiet_nudge":{"enabled":false,"target_agent":"pm","priority":"P2","cooldown_ms":300000},"quiet_agent_monitor":{"enabled":true,"rules":[{"id":"0:guide:monitor->pm","enabled":true,"agent":"guide","recipient":"pm","sender":"monitor","priority":"P2","initial_delay_ms":3153600000000,"repeat_delay_ms":900000}]},"failed_agent_monitor":{"enabled":false,"rules":[]}},"communication":{"coordinator_agent":"pm","restrict_non_coordinator_to_coordinator":false,"non_coordinator_max_priority":"P2","pm_routine_verifier_priority":"P3"},"limits":{"usd":10.0,"window":"24h","concurrent_activations":32,"repeated_calls":5,"hops_without_progress":40,"max_depth":1,"max_subagents":32,"max_retries":0},"backend":{"kind":"local","sandbox":"auto","network":"off","docker":{"mounts":[],"proxy":{"inherit_env":true,"rewrite_localhost":true}},"runner":{"mode":"ai","model":"scripted","models":{"providers":{"script":{"type":"script","headers":{},"options":{},"script":{"guide":[{"text":"Herons wade."}],"pm":[{"calls":[{"tool":"messages.send","args":{"recipient":"counter","body":"Count the 鷺."}},{"tool":"coordination.wait_for_signal","args":{}}],"usage":{"input":1000,"output":50}},{"expect":"Seven in all.","calls":[{"tool":"completion.submit","args":{"report":"Seven herons."}}]}],"counter":[{"calls":[{"tool":"write_todos","args":{"todos":[{"content":"Count","status":"in_progress"}]}},{"tool":"task","args":{"subagent_type":"scout","description":"Go and look."}}]},{"expect":"I saw 7.","text":"Seven in all."}],"scout":[{"calls":[{"tool":"shell.exec","args":{"command":"rm nest"}},{"tool":"shell.exec","args":{"command":"echo 7 herons"}}]},{"expect":"7 herons","text":"I saw 7."}]}}},"presets":{"scripted":{"provider":"script","model":"scripted","context_limit":260000,"price":{"input":1.0,"output":2.0}}}}}},"platforms":[],"observability":{"http":{"enabled":true,"host":"127.0.0.1","port":39400},"webui":{"enabled":true}}}}');
INSERT INTO "inputs" VALUES(2,1798748578014,'0.1.0','"host_started"');
INSERT INTO "inputs" VALUES(3,1798748578023,'0.1.0','{"open_chat":"guide"}');
INSERT INTO "inputs" VALUES(4,1798748578024,'0.1.0','{"converse":{"to":"guide~1","priority":"P1","body":1}}');
INSERT INTO "inputs" VALUES(5,1798748578027,'0.1.0','{"quoted":{"agent":"guide~1","quote":{"Ok":{"job":"reply","bytes":1435,"likely_input":359,"most_input":1435,"window":260000,"cap":16384,"can_grow":true,"rates":{"input":1.0,"output":2.0}}}}}');
INSERT INTO "inputs" VALUES(6,1798748578032,'0.1.0','{"model_replied":{"agent":"guide~1","request":1,"reply":{"id":2,"has_text":true,"truncated":false,"calls":[]},"usage":{"input":0,"cached_input":0,"output":0,"usd":0.0}}}');
INSERT INTO "inputs" VALUES(7,1798748578040,'0.1.0','"host_stopped"');
INSERT INTO "inputs" VALUES(8,1798748578078,'0.1.0','{"run":{"message":null}}');
INSERT INTO "inputs" VALUES(9,1798748578114,'0.1.0','"host_started"');
INSERT INTO "inputs" VALUES(10,1798748578120,'0.1.0','{"quoted":{"agent":"pm","quote":{"Ok":{"job":"reply","bytes":2505,"likely_input":627,"most_input":2505,"window":260000,"cap":16384,"can_grow":true,"rates":{"input":1.0,"output":2.0}}}}}');
INSERT INTO "inputs" VALUES(11,1798748578125,'0.1.0','{"model_replied":{"agent":"pm","request":1,"reply":{"id":4,"has_text":false,"truncated":false,"calls":[[{"send":{"to":"counter","priority":"P3","body":3}},719121400],[{"wait":{"notify":{"to":null,"reason":null}}},2407955100]]},"usage":{"input":1000,"cached_input":0,"output":50,"usd":0.0011}}}');
INSERT INTO "inputs" VALUES(12,1798748578126,'0.1.0','{"quoted":{"agent":"counter","quote":{"Ok":{"job":"reply","bytes":1866,"likely_input":467,"most_input":1866,"window":260000,"cap":16384,"can_grow":true,"rates":{"input":1.0,"output":2.0}}}}}');
INSERT INTO "inputs" VALUES(13,1798748578128,'0.1.0','{"model_replied":{"agent":"counter","request":1,"reply":{"id":6,"has_text":false,"truncated":false,"calls":[[{"act":{"tool":"write_todos","workspace":"private"}},847078498],[{"delegate":{"tool":"task","agent":"scout","objective":5,"model":null,"with_context":false}},2935721549]]},"usage":{"input":0,"cached_input":0,"output":0,"usd":0.0}}}');
INSERT INTO "inputs" VALUES(14,1798748578128,'0.1.0','{"quoted":{"agent":"scout~2","quote":{"Ok":{"job":"reply","bytes":1823,"likely_input":456,"most_input":1823,"window":260000,"cap":16384,"can_grow":true,"rates":{"input":1.0,"output":2.0}}}}}');
INSERT INTO "inputs" VALUES(15,1798748578133,'0.1.0','{"tool_finished":{"agent":"counter","call":{"reply":6,"index":0},"output":7,"fingerprint":2236736127,"failed":false}}');
INSERT INTO "inputs" VALUES(16,1798748578137,'0.1.0','{"model_replied":{"agent":"scout~2","request":1,"reply":{"id":8,"has_text":false,"truncated":false,"calls":[[{"act":{"tool":"shell.exec","workspace":"private","touches":{"command_line":{"commands":[["rm","nest"]]}}}},3762874521],[{"act":{"tool":"shell.exec","workspace":"private","touches":{"command_line":{"commands":[["echo","7","herons"]]}}}},1077296778]]},"usage":{"input":0,"cached_input":0,"output":0,"usd":0.0}}}');
INSERT INTO "inputs" VALUES(17,1798748578145,'0.1.0','"host_stopped"');
CREATE TABLE messages (id INTEGER PRIMARY KEY, event INTEGER NOT NULL) STRICT;
INSERT INTO "messages" VALUES(1,6);
INSERT INTO "messages" VALUES(2,11);
INSERT INTO "messages" VALUES(3,19);
CREATE TABLE signals (id INTEGER PRIMARY KEY, agent TEXT NOT NULL, state TEXT NOT NULL) STRICT;
CREATE TABLE spend (
    until INTEGER NOT NULL,
    agent TEXT NOT NULL,
    state TEXT NOT NULL,
    PRIMARY KEY (until, agent)
) STRICT, WITHOUT ROWID;
INSERT INTO "spend" VALUES(1798748640000,'counter','{"usd":0.0,"tokens":0,"unpriced":0}');
INSERT INTO "spend" VALUES(1798748640000,'guide','{"usd":0.0,"tokens":0,"unpriced":0}');
INSERT INTO "spend" VALUES(1798748640000,'pm','{"usd":0.0011,"tokens":1050,"unpriced":0}');
INSERT INTO "spend" VALUES(1798748640000,'scout','{"usd":0.0,"tokens":0,"unpriced":0}');
CREATE TABLE timers (id INTEGER PRIMARY KEY, state TEXT NOT NULL) STRICT;
INSERT INTO "timers" VALUES(1,'{"id":1,"agent":"guide","due":4952348578024,"purpose":{"monitor":{"rule":"0:guide:monitor->pm","attempt":1}}}');
CREATE INDEX events_by_agent ON events (agent);
COMMIT;
