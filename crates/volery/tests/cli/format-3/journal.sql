PRAGMA application_id = 1450142841;
PRAGMA user_version = 3;
BEGIN TRANSACTION;
CREATE TABLE activations (id INTEGER PRIMARY KEY, started INTEGER NOT NULL, ended INTEGER) STRICT;
INSERT INTO "activations" VALUES(1,6,11);
INSERT INTO "activations" VALUES(2,18,27);
INSERT INTO "activations" VALUES(3,28,NULL);
CREATE TABLE agents (id TEXT PRIMARY KEY, state TEXT NOT NULL) STRICT, WITHOUT ROWID;
INSERT INTO "agents" VALUES('counter','{"role":"member","state":{"running":{"id":3,"phase":{"round":{"reply":8,"calls":[{"intent":{"act":{"tool":"write_todos","workspace":"private"}},"fingerprint":847078498,"state":{"asking":1}}],"finish":null,"has_setback":false,"fingerprint":0}},"seated":false,"newest_signal":3,"nudge":null,"useful":false,"has_asked":true,"takes_all_mail":false,"only_compacts":false,"subagents":0,"models":[{"name":"priced","retries":0,"amendments":0,"not_before":0,"given_up":null}],"squeeze":{"window":null,"overflows":0,"is_due":false},"cut_offs":0,"guards":{"rounds":0,"warned_of_last_step":false,"last_rounds":[0,0,0,0],"echoes":[0,0,0,0],"warned_of_repeats":false,"warned_of_hops":false},"tally":{"replies":1,"tool_calls":1,"usage":{"input":333,"cached_input":0,"output":11,"usd":0.0003916}}}},"since":1798780183954,"wakers":[{"address":{"agent":"pm"},"told_of_failure":false,"route":"unprompted"}],"last_request":1,"replies":1,"usage":{"priced":{"input":333,"cached_input":0,"output":11,"usd":0.0003916},"unpriced":{"input":70,"cached_input":0,"output":7,"usd":0.0}},"context":{"model":"priced","bytes":2606,"input":333,"output":11},"fill":{"tokens":652,"window":260000},"digest":null,"cap_doublings":0,"hops":1,"route":"unprompted","seen":[]}');
INSERT INTO "agents" VALUES('pm','{"role":"member","state":"quiet","since":1798780183954,"wakers":[],"last_request":1,"replies":1,"usage":{"priced":{"input":1000,"cached_input":0,"output":50,"usd":0.001215}},"context":{"model":"priced","bytes":2473,"input":1000,"output":50},"fill":{"tokens":1050,"window":260000},"digest":null,"cap_doublings":0,"hops":0,"route":"unprompted","seen":[]}');
CREATE TABLE approvals (id INTEGER PRIMARY KEY, state TEXT NOT NULL) STRICT;
INSERT INTO "approvals" VALUES(1,'{"id":1,"asked_at":1798780185061,"subject":{"call":{"agent":"counter","call":{"reply":8,"index":0},"kind":{"tool":"write_todos","escape":null,"rule":null}}},"preview":null}');
CREATE TABLE configs (input INTEGER PRIMARY KEY) STRICT;
INSERT INTO "configs" VALUES(1);
CREATE TABLE contents (
    id      INTEGER PRIMARY KEY,
    content TEXT NOT NULL
) STRICT;
INSERT INTO "contents" VALUES(1,'{"text":"Learn about herons."}');
INSERT INTO "contents" VALUES(2,'{"text":"How do herons move?"}');
INSERT INTO "contents" VALUES(3,'{"text":"How do herons move?\n\n# Team\nYou belong to the team tm_94a81af26354. \nThe `report` tool writes on the team''s blackboard, and `get_team_snapshot` reads it.\nThe team''s objective: Learn about herons.\n\n# Reporting\nYour task is t_8ed51d4c08c3. When it is over, call the `report_task_event` tool of Volery with the type `completed` and your whole result as the message. If you could not do it, as when a call that it needs was denied, use `failed` or `blocked`, and say why. To ask a question, use `help_requested` and end your turn; the answer comes as a message."}');
INSERT INTO "contents" VALUES(4,'{"reply":{"text":"Herons wade."}}');
INSERT INTO "contents" VALUES(5,'{"text":"We begin."}');
INSERT INTO "contents" VALUES(6,'{"text":"Count the 鷺."}');
INSERT INTO "contents" VALUES(7,'{"reply":{"calls":[{"id":"script_1_0","name":"messages_send","arguments":"{\"recipient\":\"user\",\"body\":\"We begin.\"}"},{"id":"script_1_1","name":"messages_send","arguments":"{\"channel\":\"#birds\",\"body\":\"Count the 鷺.\"}"},{"id":"script_1_2","name":"coordination_wait_for_signal","arguments":"{}"}]}}');
INSERT INTO "contents" VALUES(8,'{"reply":{"calls":[{"id":"script_1_0","name":"write_todos","arguments":"{\"todos\":[{\"content\":\"Count\",\"status\":\"in_progress\"}]}"}]}}');
INSERT INTO "contents" VALUES(9,'{"text":"Count again."}');
INSERT INTO "contents" VALUES(10,'{"text":"Census"}');
INSERT INTO "contents" VALUES(11,'{"text":"Herons"}');
INSERT INTO "contents" VALUES(12,'{"text":"Egrets"}');
INSERT INTO "contents" VALUES(13,'{"text":"Take care."}');
CREATE TABLE events (
    seq   INTEGER PRIMARY KEY,
    input INTEGER NOT NULL,
    at    INTEGER NOT NULL,
    agent TEXT,
    event TEXT NOT NULL
) STRICT;
INSERT INTO "events" VALUES(1,1,1798780181562,NULL,'{"type":"project.configured"}');
INSERT INTO "events" VALUES(2,2,1798780181710,NULL,'{"type":"host.started"}');
INSERT INTO "events" VALUES(3,3,1798780181719,NULL,'{"type":"team.created","team":"tm_94a81af26354"}');
INSERT INTO "events" VALUES(4,4,1798780181797,'counter~t_8ed51d4c08c3','{"type":"task.submitted","task":"t_8ed51d4c08c3","team":"tm_94a81af26354","objective":2}');
INSERT INTO "events" VALUES(5,4,1798780181797,'counter~t_8ed51d4c08c3','{"type":"signal.created","id":1,"priority":"P0","cause":{"objective":{"body":3,"context":null}},"hops":0}');
INSERT INTO "events" VALUES(6,4,1798780181797,'counter~t_8ed51d4c08c3','{"type":"activation.started","activation":1,"signals":[{"id":1,"priority":"P0","cause":{"objective":{"body":3,"context":null}},"hops":0}]}');
INSERT INTO "events" VALUES(7,4,1798780181797,NULL,'{"type":"team.started","team":"tm_94a81af26354"}');
INSERT INTO "events" VALUES(8,4,1798780181797,'counter~t_8ed51d4c08c3','{"type":"task.started","task":"t_8ed51d4c08c3","team":"tm_94a81af26354"}');
INSERT INTO "events" VALUES(9,5,1798780181800,'counter~t_8ed51d4c08c3','{"type":"model.requested","request":1,"model":"unpriced","job":"reply","cap":16384}');
INSERT INTO "events" VALUES(10,6,1798780181809,'counter~t_8ed51d4c08c3','{"type":"model.replied","reply":4,"usage":{"input":70,"cached_input":0,"output":7,"usd":0.0}}');
INSERT INTO "events" VALUES(11,6,1798780181809,'counter~t_8ed51d4c08c3','{"type":"activation.completed","activation":1,"finish":"replied","useful":true,"tally":{"replies":1,"tool_calls":0,"usage":{"input":70,"cached_input":0,"output":7,"usd":0.0}}}');
INSERT INTO "events" VALUES(12,6,1798780181809,'counter~t_8ed51d4c08c3','{"type":"task.ended","task":"t_8ed51d4c08c3","team":"tm_94a81af26354","status":"completed","result":{"stored":4}}');
INSERT INTO "events" VALUES(13,6,1798780181809,NULL,'{"type":"team.completed","team":"tm_94a81af26354"}');
INSERT INTO "events" VALUES(14,7,1798780183322,NULL,'{"type":"host.stopped"}');
INSERT INTO "events" VALUES(15,8,1798780183913,NULL,'{"type":"project.status","status":"running"}');
INSERT INTO "events" VALUES(16,8,1798780183913,'pm','{"type":"signal.created","id":2,"priority":"P2","cause":"task","hops":0,"route":"unprompted"}');
INSERT INTO "events" VALUES(17,9,1798780183937,NULL,'{"type":"host.started"}');
INSERT INTO "events" VALUES(18,9,1798780183937,'pm','{"type":"activation.started","activation":2,"signals":[{"id":2,"priority":"P2","cause":"task","hops":0,"route":"unprompted"}]}');
INSERT INTO "events" VALUES(19,10,1798780183945,'pm','{"type":"model.requested","request":1,"model":"priced","job":"reply","cap":16384}');
INSERT INTO "events" VALUES(20,11,1798780183954,'pm','{"type":"model.replied","reply":7,"usage":{"input":1000,"cached_input":0,"output":50,"usd":0.001215}}');
INSERT INTO "events" VALUES(21,11,1798780183954,'pm','{"type":"message.created","id":1,"from":{"agent":"pm"},"to":"user","priority":"P3","kind":"message","body":{"stored":5},"route":"unprompted"}');
INSERT INTO "events" VALUES(22,11,1798780183954,'pm','{"type":"tool.completed","call":{"reply":7,"index":0},"outcome":{"sent":1}}');
INSERT INTO "events" VALUES(23,11,1798780183954,'pm','{"type":"message.created","id":2,"from":{"agent":"pm"},"to":{"channel":"#birds"},"priority":"P3","kind":"message","body":{"stored":6},"route":"unprompted"}');
INSERT INTO "events" VALUES(24,11,1798780183954,'counter','{"type":"signal.created","id":3,"priority":"P3","cause":{"message":{"id":2,"waker":{"agent":"pm"}}},"hops":0,"route":"unprompted"}');
INSERT INTO "events" VALUES(25,11,1798780183954,'pm','{"type":"tool.completed","call":{"reply":7,"index":1},"outcome":{"sent":2}}');
INSERT INTO "events" VALUES(26,11,1798780183954,'pm','{"type":"tool.completed","call":{"reply":7,"index":2},"outcome":"waiting"}');
INSERT INTO "events" VALUES(27,11,1798780183954,'pm','{"type":"activation.completed","activation":2,"finish":"waiting","useful":true,"tally":{"replies":1,"tool_calls":3,"usage":{"input":1000,"cached_input":0,"output":50,"usd":0.001215}}}');
INSERT INTO "events" VALUES(28,11,1798780183954,'counter','{"type":"activation.started","activation":3,"signals":[{"id":3,"priority":"P3","cause":{"message":{"id":2,"waker":{"agent":"pm"}}},"hops":0,"route":"unprompted"}]}');
INSERT INTO "events" VALUES(29,11,1798780183954,NULL,'{"type":"platform.queued","platform":"chat","cargo":{"message":1},"targets":["fallback"],"lane":"oc_birds"}');
INSERT INTO "events" VALUES(30,12,1798780183956,'counter','{"type":"model.requested","request":1,"model":"priced","job":"reply","cap":16384}');
INSERT INTO "events" VALUES(31,13,1798780185061,'counter','{"type":"model.replied","reply":8,"usage":{"input":333,"cached_input":0,"output":11,"usd":0.0003916}}');
INSERT INTO "events" VALUES(32,13,1798780185061,'counter','{"type":"approval.requested","id":1,"asked_at":1798780185061,"subject":{"call":{"agent":"counter","call":{"reply":8,"index":0},"kind":{"tool":"write_todos","escape":null,"rule":null}}},"preview":null}');
INSERT INTO "events" VALUES(33,13,1798780185061,NULL,'{"type":"platform.queued","platform":"chat","cargo":{"approval":[1,"1-861a"]},"targets":["fallback"],"lane":"oc_birds"}');
INSERT INTO "events" VALUES(34,14,1798780185070,NULL,'{"type":"host.stopped"}');
INSERT INTO "events" VALUES(35,15,1798780185128,NULL,'{"type":"schedule.changed","schedule":{"id":1,"body":9,"to":{"agent":"pm"},"sender":"scheduler","created_by":"user","created_at":1798780185128,"priority":"P3","waits_for_quiet":false,"cadence":{"cron":"0 9 29 2 *"},"timezone":"UTC","status":"active","due":1835427600000,"suspended":null,"firings":0,"last_fired":null,"ended_at":null},"change":"created"}');
INSERT INTO "events" VALUES(36,16,1798780185237,NULL,'{"type":"plan.changed","plan":{"id":1,"title":10,"status":"active","open":2,"total":2},"change":"created"}');
INSERT INTO "events" VALUES(37,17,1798780186826,NULL,'{"type":"message.created","id":3,"from":"user","to":{"agent":"counter"},"priority":"P2","kind":"message","body":{"stored":13}}');
INSERT INTO "events" VALUES(38,17,1798780186826,'counter','{"type":"signal.created","id":4,"priority":"P2","cause":{"message":{"id":3,"waker":"user"}},"hops":0}');
CREATE TABLE head (id INTEGER PRIMARY KEY CHECK (id = 1), state TEXT NOT NULL) STRICT;
INSERT INTO "head" VALUES(1,'{"status":"running","paused":false,"hosted":false,"begun":true,"report":null,"submitted_at":0,"last_all_quiet_nudge":null,"last_ids":{"activation":3,"approval":1,"instance":2,"message":3,"plan":1,"schedule":1,"signal":4,"timer":0},"is_config_suspect":false,"declined":null,"limit":null,"forgiven":0,"resting":{},"windows":{},"guessed_windows":{},"only_tasks":false,"task_usage":{},"worktrees":{},"schedule_pace":0}');
CREATE TABLE inputs (
    seq     INTEGER PRIMARY KEY,
    at      INTEGER NOT NULL, -- milliseconds since the Unix epoch
    version TEXT NOT NULL,    -- the Volery that decided on it
    input   TEXT NOT NULL
) STRICT;
INSERT INTO "inputs" VALUES(1,1798780181562,'0.2.0','{"configure":{"name":"team","task":"Count the birds.","agents":{"pm":{"role":"pm","prompt":"","model":"priced","tools":["messages.send","coordination.wait_for_signal","completion.submit"],"workspace":"private","mounts":[],"env":{},"summarize_at":"80%","limits":{"usd":0.0,"tokens":0}},"counter":{"role":"counter","prompt":"","model":"priced","tools":["messages.send","coordination.wait_for_signal","write_todos"],"workspace":"private","mounts":[],"env":{},"summarize_at":"80%","limits":{"usd":0.0,"tokens":0}}},"watch":{"enabled":true,"debounce":"200ms"},"tools":{"toolpacks":["core","plan","scheduler"],"allow_hosts":[]},"permissions":{"ask":["write_todos"],"deny":[]},"channels":["#birds"],"scheduler":{"kind":"nonpreemptive-signals","max_signals_per_activation":20,"no_effect_nudge":{"enabled":true,"priority":"P2","max_consecutive":0,"initial_delay_ms":30000,"backoff_factor":2.0,"max_delay_ms":300000},"failed_nudge":{"enabled":false,"priority":"P2","max_consecutive":3,"initial_delay_ms":60000,"backoff_factor":2.0,"max_delay_ms":900000},"all_quiet_nudge":{"enabled":false,"target_agent":"pm","priority":"P2","cooldown_ms":300000},"quiet_agent_monitor":{"enabled":false,"rules":[]},"failed_agent_monitor":{"enabled":false,"rules":[]}},"communication":{"coordinator_agent":"pm","restrict_non_coordinator_to_coordinator":false,"non_coordinator_max_priority":"P2","pm_routine_verifier_priority":"P3"},"limits":{"usd":10.0,"window":"24h","concurrent_activations":32,"repeated_calls":5,"hops_without_progress":40,"max_depth":1,"max_subagents":32,"max_retries":0},"backend":{"kind":"local","sandbox":"auto","network":"off","docker":{"mounts":[],"proxy":{"inherit_env":true,"rewrite_localhost":true}},"runner":{"mode":"ai","model":"priced","models":{"providers":{"helper":{"type":"script","headers":{},"options":{},"script":{"counter":[{"text":"Herons wade.","usage":{"input":70,"output":7}}]}},"script":{"type":"script","headers":{},"options":{},"script":{"pm":[{"calls":[{"tool":"messages.send","args":{"recipient":"user","body":"We begin."}},{"tool":"messages.send","args":{"channel":"#birds","body":"Count the 鷺."}},{"tool":"coordination.wait_for_signal","args":{}}],"usage":{"input":1000,"output":50}},{"expect":"Seven in all.","calls":[{"tool":"completion.submit","args":{"report":"Seven herons."}}]}],"counter":[{"calls":[{"tool":"write_todos","args":{"todos":[{"content":"Count","status":"in_progress"}]}}],"delay_ms":1100,"usage":{"input":333,"output":11}},{"calls":[{"tool":"messages.send","args":{"recipient":"pm","body":"Seven in all."}},{"tool":"coordination.wait_for_signal","args":{"notifyPm":false}}]}]}}},"presets":{"priced":{"provider":"script","model":"priced","context_limit":260000,"price":{"input":1.1,"output":2.3}},"unpriced":{"provider":"helper","model":"unpriced","context_limit":260000}}}}},"platforms":[{"id":"chat","kind":"feishu","enabled":true,"domain":"http://127.0.0.1:9","app_id_env":"FEISHU_APP_ID","app_secret_env":"FEISHU_APP_SECRET","inbound":{"enabled":true,"recipient":"pm","priority":"P2","sender":"user","include_metadata":true,"allowed_chat_types":["group"],"group_message_mode":"bot_mentions","bot_open_id_env":"FEISHU_BOT_OPEN_ID","reaction_ack":{"enabled":true,"emoji_type":"Typing"}},"outbound":{"enabled":true,"recipient":"user","reply_to_last_inbound":true,"default_receive_id":"oc_birds","default_receive_id_type":"chat_id","poll_interval_ms":2000}}],"observability":{"http":{"enabled":true,"host":"127.0.0.1","port":39400},"webui":{"enabled":true}}}}');
INSERT INTO "inputs" VALUES(2,1798780181710,'0.2.0','"host_started_for_tasks"');
INSERT INTO "inputs" VALUES(3,1798780181719,'0.2.0','{"task":{"by":null,"op":{"create_team":{"id":"tm_94a81af26354","charter":{"title":"Waders","objective":1,"metadata":null,"cwd":"/project","worktrees":false,"strategy":null,"checks":[],"may_skip_checks":false,"requires_reviewer":false}}}}}');
INSERT INTO "inputs" VALUES(4,1798780181797,'0.2.0','{"task":{"by":null,"op":{"submit":{"id":"t_8ed51d4c08c3","order":{"objective":2,"brief":3,"role":"counter","role_reason":null,"kind":"builtin","model":"unpriced","options":{},"bypass":false,"pane":null,"cwd":"/project","worktree":false,"from":[],"team":"tm_94a81af26354","position":null,"priority":"normal","timeout_ms":null,"metadata":null,"may_delegate":false}}}}}');
INSERT INTO "inputs" VALUES(5,1798780181800,'0.2.0','{"quoted":{"agent":"counter~t_8ed51d4c08c3","quote":{"Ok":{"job":"reply","bytes":2996,"likely_input":749,"most_input":2996,"window":260000,"cap":16384,"can_grow":true,"rates":{"input":0.0,"output":0.0}}}}}');
INSERT INTO "inputs" VALUES(6,1798780181809,'0.2.0','{"model_replied":{"agent":"counter~t_8ed51d4c08c3","request":1,"reply":{"id":4,"has_text":true,"truncated":false,"calls":[]},"usage":{"input":70,"cached_input":0,"output":7,"usd":0.0}}}');
INSERT INTO "inputs" VALUES(7,1798780183322,'0.2.0','"host_stopped"');
INSERT INTO "inputs" VALUES(8,1798780183913,'0.2.0','{"run":{"message":null}}');
INSERT INTO "inputs" VALUES(9,1798780183937,'0.2.0','"host_started"');
INSERT INTO "inputs" VALUES(10,1798780183945,'0.2.0','{"quoted":{"agent":"pm","quote":{"Ok":{"job":"reply","bytes":2473,"likely_input":619,"most_input":2473,"window":260000,"cap":16384,"can_grow":true,"rates":{"input":1.1,"output":2.3}}}}}');
INSERT INTO "inputs" VALUES(11,1798780183954,'0.2.0','{"model_replied":{"agent":"pm","request":1,"reply":{"id":7,"has_text":false,"truncated":false,"calls":[[{"send":{"to":"user","priority":"P3","body":5}},2257770630],[{"send":{"to":"#birds","priority":"P3","body":6}},3533038280],[{"wait":{"notify":{"to":null,"reason":null}}},2407955100]]},"usage":{"input":1000,"cached_input":0,"output":50,"usd":0.001215}}}');
INSERT INTO "inputs" VALUES(12,1798780183956,'0.2.0','{"quoted":{"agent":"counter","quote":{"Ok":{"job":"reply","bytes":2606,"likely_input":652,"most_input":2606,"window":260000,"cap":16384,"can_grow":true,"rates":{"input":1.1,"output":2.3}}}}}');
INSERT INTO "inputs" VALUES(13,1798780185061,'0.2.0','{"model_replied":{"agent":"counter","request":1,"reply":{"id":8,"has_text":false,"truncated":false,"calls":[[{"act":{"tool":"write_todos","workspace":"private"}},847078498]]},"usage":{"input":333,"cached_input":0,"output":11,"usd":0.0003916}}}');
INSERT INTO "inputs" VALUES(14,1798780185070,'0.2.0','"host_stopped"');
INSERT INTO "inputs" VALUES(15,1798780185128,'0.2.0','{"agenda":{"schedule":{"body":9,"to":null,"sender":null,"priority":"P3","waits_for_quiet":false,"cadence":{"cron":"0 9 29 2 *"},"start":null,"timezone":"UTC"}}}');
INSERT INTO "inputs" VALUES(16,1798780185237,'0.2.0','{"agenda":{"create_plan":{"title":10,"edit":{"items":[11,12],"ticked":[],"owner":"counter","instructions":null,"clears_instructions":false,"cooldown_ms":3600000,"max_nudges":null},"replaces_active":false}}}');
INSERT INTO "inputs" VALUES(17,1798780186826,'0.2.0','{"send":{"to":"counter","priority":"P2","body":13}}');
CREATE TABLE messages (id INTEGER PRIMARY KEY, event INTEGER NOT NULL, recipient TEXT) STRICT;
INSERT INTO "messages" VALUES(1,21,'"user"');
INSERT INTO "messages" VALUES(2,23,'{"channel":"#birds"}');
INSERT INTO "messages" VALUES(3,37,'{"agent":"counter"}');
CREATE TABLE outbox (
    event    INTEGER PRIMARY KEY,
    platform TEXT NOT NULL,
    lane     TEXT NOT NULL,
    sent     INTEGER NOT NULL -- parts
) STRICT;
INSERT INTO "outbox" VALUES(29,'chat','oc_birds',0);
INSERT INTO "outbox" VALUES(33,'chat','oc_birds',0);
CREATE TABLE plans (id INTEGER PRIMARY KEY, state TEXT NOT NULL) STRICT;
INSERT INTO "plans" VALUES(1,'{"id":1,"title":10,"instructions":null,"items":[{"text":11,"status":"tbd","note":null,"was_settled":false},{"text":12,"status":"tbd","note":null,"was_settled":false}],"owner":"counter","created_by":"user","created_at":1798780185237,"cooldown_ms":3600000,"max_nudges":0,"nudges":0,"idle_nudges":0,"last_nudge":null,"closing":null}');
CREATE TABLE receipts (key TEXT PRIMARY KEY, receipt TEXT NOT NULL) STRICT, WITHOUT ROWID;
INSERT INTO "receipts" VALUES('user:7f3a','["83428ff4a0c1864da6e67fa2c7fdaed6",{"message":3,"chat":null,"task":null,"team":null,"answer":null,"is_repeat":false}]');
CREATE TABLE schedules (id INTEGER PRIMARY KEY, state TEXT NOT NULL) STRICT;
INSERT INTO "schedules" VALUES(1,'{"id":1,"body":9,"to":{"agent":"pm"},"sender":"scheduler","created_by":"user","created_at":1798780185128,"priority":"P3","waits_for_quiet":false,"cadence":{"cron":"0 9 29 2 *"},"timezone":"UTC","status":"active","due":1835427600000,"suspended":null,"firings":0,"last_fired":null,"ended_at":null}');
CREATE TABLE signals (id INTEGER PRIMARY KEY, agent TEXT NOT NULL, state TEXT NOT NULL) STRICT;
INSERT INTO "signals" VALUES(4,'counter','{"id":4,"priority":"P2","cause":{"message":{"id":3,"waker":"user"}},"hops":0}');
CREATE TABLE spend (
    until INTEGER NOT NULL,
    agent TEXT NOT NULL,
    state TEXT NOT NULL,
    PRIMARY KEY (until, agent)
) STRICT, WITHOUT ROWID;
INSERT INTO "spend" VALUES(1798780608000,'counter','{"usd":0.0003916,"tokens":421,"unpriced":0}');
INSERT INTO "spend" VALUES(1798780608000,'pm','{"usd":0.001215,"tokens":1050,"unpriced":0}');
CREATE TABLE tasks (id TEXT PRIMARY KEY, state TEXT NOT NULL) STRICT;
INSERT INTO "tasks" VALUES('t_8ed51d4c08c3','{"id":"t_8ed51d4c08c3","number":2,"agent":"counter~t_8ed51d4c08c3","parent":null,"order":{"objective":2,"brief":3,"role":"counter","role_reason":null,"kind":"builtin","model":"unpriced","options":{},"bypass":false,"pane":null,"cwd":"/project","worktree":false,"from":[],"team":"tm_94a81af26354","position":null,"priority":"normal","timeout_ms":null,"metadata":null,"may_delegate":false},"created_at":1798780181797,"status":"completed","started_at":1798780181797,"ended_at":1798780181809,"deadline":null,"summary":{"stored":4},"is_reported":false,"need":null,"question":null,"claim":null,"settlements":0,"is_settling":false,"send_backs":0,"checks":null,"denied_calls":0,"delegated":0,"unheard":[],"undelivered":[],"usage":{"input":70,"cached_input":0,"output":7,"usd":0.0},"tree":null}');
CREATE TABLE team_events (
    team  TEXT NOT NULL,
    event INTEGER NOT NULL,
    PRIMARY KEY (team, event)
) STRICT, WITHOUT ROWID;
INSERT INTO "team_events" VALUES('tm_94a81af26354',3);
INSERT INTO "team_events" VALUES('tm_94a81af26354',4);
INSERT INTO "team_events" VALUES('tm_94a81af26354',7);
INSERT INTO "team_events" VALUES('tm_94a81af26354',8);
INSERT INTO "team_events" VALUES('tm_94a81af26354',12);
INSERT INTO "team_events" VALUES('tm_94a81af26354',13);
CREATE TABLE teams (id TEXT PRIMARY KEY, state TEXT NOT NULL) STRICT;
INSERT INTO "teams" VALUES('tm_94a81af26354','{"id":"tm_94a81af26354","number":1,"parent":null,"charter":{"title":"Waders","objective":1,"metadata":null,"cwd":"/project","worktrees":false,"strategy":null,"checks":[],"may_skip_checks":false,"requires_reviewer":false},"created_at":1798780181719,"started_at":1798780181797,"completed_at":1798780181809}');
CREATE TABLE timers (id INTEGER PRIMARY KEY, state TEXT NOT NULL) STRICT;
CREATE TABLE totals (
    second   INTEGER PRIMARY KEY,
    usd      INTEGER NOT NULL, -- billionths
    tokens   INTEGER NOT NULL,
    unpriced INTEGER NOT NULL
) STRICT;
INSERT INTO "totals" VALUES(1798780181,0,77,0);
INSERT INTO "totals" VALUES(1798780183,1215000,1127,0);
INSERT INTO "totals" VALUES(1798780185,1606600,1471,0);
CREATE INDEX events_by_agent ON events (agent);
CREATE INDEX tasks_by_team ON tasks (state ->> '$.order.team');
CREATE INDEX tasks_by_parent ON tasks (state ->> '$.parent');
CREATE INDEX messages_by_recipient ON messages (recipient);
CREATE INDEX outbox_by_lane ON outbox (platform, lane, event);
COMMIT;
