PRAGMA application_id = 1450142841;
PRAGMA user_version = 3;
BEGIN TRANSACTION;
CREATE TABLE activations (id INTEGER PRIMARY KEY, started INTEGER NOT NULL, ended INTEGER) STRICT;
INSERT INTO "activations" VALUES(1,7,19);
INSERT INTO "activations" VALUES(2,25,30);
INSERT INTO "activations" VALUES(3,35,43);
INSERT INTO "activations" VALUES(4,49,52);
INSERT INTO "activations" VALUES(5,60,NULL);
CREATE TABLE agents (id TEXT PRIMARY KEY, state TEXT NOT NULL) STRICT, WITHOUT ROWID;
INSERT INTO "agents" VALUES('checker','{"role":"member","state":"quiet","since":1798864807136,"wakers":[],"last_request":0,"replies":0,"usage":{"script/any":{"input":0,"cached_input":0,"output":0,"usd":0.0}},"context":null,"fill":{"tokens":0,"window":0},"digest":null,"cap_doublings":0,"hops":0,"seen":[]}');
INSERT INTO "agents" VALUES('counter','{"role":"member","state":"quiet","since":1798864807136,"wakers":[],"last_request":0,"replies":0,"usage":{"script/any":{"input":0,"cached_input":0,"output":0,"usd":0.0}},"context":null,"fill":{"tokens":0,"window":0},"digest":null,"cap_doublings":0,"hops":0,"seen":[]}');
INSERT INTO "agents" VALUES('guide','{"role":"member","state":"quiet","since":1798864807136,"wakers":[],"last_request":0,"replies":0,"usage":{"script/any":{"input":0,"cached_input":0,"output":0,"usd":0.0}},"context":null,"fill":{"tokens":0,"window":0},"digest":null,"cap_doublings":0,"hops":0,"seen":[]}');
INSERT INTO "agents" VALUES('guide~1','{"role":{"chat":{"grants":[{"tool":"write_todos","escape":null,"rule":null}],"is_shelved":false}},"state":"quiet","since":1798864807354,"wakers":[],"last_request":2,"replies":2,"usage":{"script/any":{"input":0,"cached_input":0,"output":0,"usd":0.0}},"context":{"model":"script/any","bytes":1485,"input":0,"output":0},"fill":{"tokens":297,"window":260000},"digest":null,"cap_doublings":0,"hops":0,"route":"private","seen":[2595402699]}');
INSERT INTO "agents" VALUES('pm','{"role":"member","state":{"running":{"id":5,"phase":{"round":{"reply":15,"calls":[{"intent":{"act":{"tool":"write_todos","workspace":"private"}},"fingerprint":1508656693,"state":{"asking":2}}],"finish":null,"has_setback":false,"fingerprint":0}},"seated":false,"newest_signal":5,"nudge":null,"useful":false,"has_asked":true,"takes_all_mail":false,"only_compacts":false,"subagents":0,"models":[{"name":"script/any","retries":0,"amendments":0,"not_before":0,"given_up":null}],"squeeze":{"window":null,"overflows":0,"is_due":false},"cut_offs":0,"guards":{"rounds":0,"warned_of_last_step":false,"last_rounds":[0,0,0,0],"echoes":[0,0,0,0],"warned_of_repeats":false,"warned_of_hops":false},"tally":{"replies":1,"tool_calls":1,"usage":{"input":0,"cached_input":0,"output":0,"usd":0.0}}}},"since":1798864811664,"wakers":[{"address":"user","told_of_failure":true,"route":{"platform":{"platform":"chat","chat":"oc_a","message_id":"om_1"}}},{"address":"user","told_of_failure":false,"route":{"platform":{"platform":"chat","chat":"oc_b","message_id":"om_2"}}}],"last_request":2,"replies":1,"usage":{"script/any":{"input":0,"cached_input":0,"output":0,"usd":0.0}},"context":{"model":"script/any","bytes":3388,"input":0,"output":0},"fill":{"tokens":847,"window":260000},"digest":null,"cap_doublings":0,"hops":0,"route":{"platform":{"platform":"chat","chat":"oc_b","message_id":"om_2"}},"failures":1,"seen":[],"unanswered":[{"route":{"platform":{"platform":"chat","chat":"oc_a","message_id":"om_1"}},"message":3,"is_set_aside":true},{"route":{"platform":{"platform":"chat","chat":"oc_b","message_id":"om_2"}},"message":5,"is_set_aside":false}]}');
CREATE TABLE approvals (id INTEGER PRIMARY KEY, state TEXT NOT NULL) STRICT;
INSERT INTO "approvals" VALUES(2,'{"id":2,"asked_at":1798864811670,"subject":{"call":{"agent":"pm","call":{"reply":15,"index":0},"kind":{"tool":"write_todos","escape":null,"rule":null}}},"preview":null}');
CREATE TABLE configs (input INTEGER PRIMARY KEY) STRICT;
INSERT INTO "configs" VALUES(1);
CREATE TABLE contents (
    id      INTEGER PRIMARY KEY,
    content TEXT NOT NULL
) STRICT;
INSERT INTO "contents" VALUES(1,'{"text":"Look around."}');
INSERT INTO "contents" VALUES(2,'{"reply":{"calls":[{"id":"script_1_0","name":"write_todos","arguments":"{\"todos\":[{\"content\":\"Look\",\"status\":\"in_progress\"}]}"}]}}');
INSERT INTO "contents" VALUES(3,'{"text":"- [~] Look\n"}');
INSERT INTO "contents" VALUES(4,'{"reply":{"text":"I am looking."}}');
INSERT INTO "contents" VALUES(5,'{"text":"How do herons move?"}');
INSERT INTO "contents" VALUES(6,'{"text":"How do herons move?\n\n# Team\nYou belong to the team tm_7bef3979dc79. You are a worker: do your part, and leave the others'' alone.\nThe `report` tool writes on the team''s blackboard, and `get_team_snapshot` reads it.\n\n# Reporting\nYour task is t_2bceb91f5900. When it is over, call the `report_task_event` tool of Volery with the type `completed` and your whole result as the message. If you could not do it, as when a call that it needs was denied, use `failed` or `blocked`, and say why. To ask a question, use `help_requested` and end your turn; the answer comes as a message."}');
INSERT INTO "contents" VALUES(7,'{"reply":{"text":"Herons wade."}}');
INSERT INTO "contents" VALUES(8,'{"text":"How do herons move?"}');
INSERT INTO "contents" VALUES(9,'{"text":"How do herons move?\n\n# Team\nYou belong to the team tm_7bef3979dc79. You are a reviewer: judge the work against its objective, and report each fault with its place. Change nothing.\nThe `report` tool writes on the team''s blackboard, and `get_team_snapshot` reads it.\n\n# Reporting\nYour task is t_68d2e5b60281. When it is over, call the `report_task_event` tool of Volery with the type `completed` and your whole result as the message. If you could not do it, as when a call that it needs was denied, use `failed` or `blocked`, and say why. To ask a question, use `help_requested` and end your turn; the answer comes as a message."}');
INSERT INTO "contents" VALUES(10,'{"reply":{"calls":[{"id":"script_1_0","name":"report_task_event","arguments":"{\"type\":\"completed\",\"message\":\"It holds up.\"}"}]}}');
INSERT INTO "contents" VALUES(11,'{"text":"It holds up."}');
INSERT INTO "contents" VALUES(12,'{"text":"{\"ok\":true,\"event_id\":40,\"status\":\"completed\",\"next\":\"End your turn now.\"}"}');
INSERT INTO "contents" VALUES(13,'{"text":"Count the herons.\n\nmessage_id: om_1\nchat_id: oc_a\nchat_type: group\nsender_open_id: ou_ann"}');
INSERT INTO "contents" VALUES(14,'{"text":"Any owls?\n\nmessage_id: om_2\nchat_id: oc_b\nchat_type: group\nsender_open_id: ou_bob"}');
INSERT INTO "contents" VALUES(15,'{"reply":{"calls":[{"id":"script_1_0","name":"write_todos","arguments":"{\"todos\":[{\"content\":\"Owls\",\"status\":\"in_progress\"}]}"}]}}');
INSERT INTO "contents" VALUES(16,'{"text":"Well?\n\nmessage_id: om_3\nchat_id: oc_a\nchat_type: group\nsender_open_id: ou_ann"}');
CREATE TABLE events (
    seq   INTEGER PRIMARY KEY,
    input INTEGER NOT NULL,
    at    INTEGER NOT NULL,
    agent TEXT,
    event TEXT NOT NULL
) STRICT;
INSERT INTO "events" VALUES(1,1,1798864807020,NULL,'{"type":"project.configured"}');
INSERT INTO "events" VALUES(2,2,1798864807132,NULL,'{"type":"host.started"}');
INSERT INTO "events" VALUES(3,3,1798864807136,'guide~1','{"type":"chat.opened"}');
INSERT INTO "events" VALUES(4,4,1798864807136,NULL,'{"type":"project.status","status":"running"}');
INSERT INTO "events" VALUES(5,4,1798864807136,NULL,'{"type":"message.created","id":1,"from":"user","to":{"agent":"guide~1"},"priority":"P1","kind":"message","body":{"stored":1}}');
INSERT INTO "events" VALUES(6,4,1798864807136,'guide~1','{"type":"signal.created","id":1,"priority":"P1","cause":{"message":{"id":1,"waker":"user"}},"hops":0,"route":"private"}');
INSERT INTO "events" VALUES(7,4,1798864807136,'guide~1','{"type":"activation.started","activation":1,"signals":[{"id":1,"priority":"P1","cause":{"message":{"id":1,"waker":"user"}},"hops":0,"route":"private"}]}');
INSERT INTO "events" VALUES(8,5,1798864807139,'guide~1','{"type":"model.requested","request":1,"model":"script/any","job":"reply","cap":16384}');
INSERT INTO "events" VALUES(9,6,1798864807157,'guide~1','{"type":"model.replied","reply":2,"usage":{"input":0,"cached_input":0,"output":0,"usd":0.0}}');
INSERT INTO "events" VALUES(10,6,1798864807157,'guide~1','{"type":"approval.requested","id":1,"asked_at":1798864807157,"subject":{"call":{"agent":"guide~1","call":{"reply":2,"index":0},"kind":{"tool":"write_todos","escape":null,"rule":null}}},"preview":null}');
INSERT INTO "events" VALUES(11,7,1798864807182,NULL,'{"type":"host.stopped"}');
INSERT INTO "events" VALUES(12,8,1798864807244,'guide~1','{"type":"approval.answered","approval":1,"verdict":"allow_for_chat"}');
INSERT INTO "events" VALUES(13,9,1798864807334,NULL,'{"type":"host.started"}');
INSERT INTO "events" VALUES(14,10,1798864807340,'guide~1','{"type":"tool.called","call":{"reply":2,"index":0},"tool":"write_todos"}');
INSERT INTO "events" VALUES(15,11,1798864807348,'guide~1','{"type":"tool.completed","call":{"reply":2,"index":0},"outcome":{"done":3}}');
INSERT INTO "events" VALUES(16,12,1798864807348,'guide~1','{"type":"model.requested","request":2,"model":"script/any","job":"reply","cap":16384}');
INSERT INTO "events" VALUES(17,13,1798864807354,'guide~1','{"type":"model.replied","reply":4,"usage":{"input":0,"cached_input":0,"output":0,"usd":0.0}}');
INSERT INTO "events" VALUES(18,13,1798864807354,'guide~1','{"type":"message.created","id":2,"from":{"agent":"guide~1"},"to":"user","priority":"P3","kind":"answer","body":{"stored":4},"route":"private"}');
INSERT INTO "events" VALUES(19,13,1798864807354,'guide~1','{"type":"activation.completed","activation":1,"finish":"replied","useful":true,"tally":{"replies":2,"tool_calls":1,"usage":{"input":0,"cached_input":0,"output":0,"usd":0.0}}}');
INSERT INTO "events" VALUES(20,14,1798864807375,NULL,'{"type":"host.stopped"}');
INSERT INTO "events" VALUES(21,15,1798864807664,NULL,'{"type":"host.started"}');
INSERT INTO "events" VALUES(22,16,1798864807762,NULL,'{"type":"team.created","team":"tm_7bef3979dc79"}');
INSERT INTO "events" VALUES(23,17,1798864807875,'counter~t_2bceb91f5900','{"type":"task.submitted","task":"t_2bceb91f5900","team":"tm_7bef3979dc79","objective":5}');
INSERT INTO "events" VALUES(24,17,1798864807875,'counter~t_2bceb91f5900','{"type":"signal.created","id":2,"priority":"P0","cause":{"objective":{"body":6,"context":null}},"hops":0}');
INSERT INTO "events" VALUES(25,17,1798864807875,'counter~t_2bceb91f5900','{"type":"activation.started","activation":2,"signals":[{"id":2,"priority":"P0","cause":{"objective":{"body":6,"context":null}},"hops":0}]}');
INSERT INTO "events" VALUES(26,17,1798864807875,NULL,'{"type":"team.started","team":"tm_7bef3979dc79"}');
INSERT INTO "events" VALUES(27,17,1798864807875,'counter~t_2bceb91f5900','{"type":"task.started","task":"t_2bceb91f5900","team":"tm_7bef3979dc79"}');
INSERT INTO "events" VALUES(28,18,1798864807876,'counter~t_2bceb91f5900','{"type":"model.requested","request":1,"model":"script/any","job":"reply","cap":16384}');
INSERT INTO "events" VALUES(29,19,1798864808024,'counter~t_2bceb91f5900','{"type":"model.replied","reply":7,"usage":{"input":0,"cached_input":0,"output":0,"usd":0.0}}');
INSERT INTO "events" VALUES(30,19,1798864808024,'counter~t_2bceb91f5900','{"type":"activation.completed","activation":2,"finish":"replied","useful":true,"tally":{"replies":1,"tool_calls":0,"usage":{"input":0,"cached_input":0,"output":0,"usd":0.0}}}');
INSERT INTO "events" VALUES(31,19,1798864808024,'counter~t_2bceb91f5900','{"type":"task.ended","task":"t_2bceb91f5900","team":"tm_7bef3979dc79","status":"completed","result":{"stored":7}}');
INSERT INTO "events" VALUES(32,19,1798864808024,NULL,'{"type":"team.completed","team":"tm_7bef3979dc79"}');
INSERT INTO "events" VALUES(33,20,1798864808275,'checker~t_68d2e5b60281','{"type":"task.submitted","task":"t_68d2e5b60281","team":"tm_7bef3979dc79","objective":8}');
INSERT INTO "events" VALUES(34,20,1798864808275,'checker~t_68d2e5b60281','{"type":"signal.created","id":3,"priority":"P0","cause":{"objective":{"body":9,"context":null}},"hops":0}');
INSERT INTO "events" VALUES(35,20,1798864808275,'checker~t_68d2e5b60281','{"type":"activation.started","activation":3,"signals":[{"id":3,"priority":"P0","cause":{"objective":{"body":9,"context":null}},"hops":0}]}');
INSERT INTO "events" VALUES(36,20,1798864808275,'checker~t_68d2e5b60281','{"type":"task.started","task":"t_68d2e5b60281","team":"tm_7bef3979dc79"}');
INSERT INTO "events" VALUES(37,21,1798864808277,'checker~t_68d2e5b60281','{"type":"model.requested","request":1,"model":"script/any","job":"reply","cap":16384}');
INSERT INTO "events" VALUES(38,22,1798864808284,'checker~t_68d2e5b60281','{"type":"model.replied","reply":10,"usage":{"input":0,"cached_input":0,"output":0,"usd":0.0}}');
INSERT INTO "events" VALUES(39,22,1798864808284,'checker~t_68d2e5b60281','{"type":"tool.called","call":{"reply":10,"index":0},"tool":"volery.report_task_event"}');
INSERT INTO "events" VALUES(40,23,1798864808289,'checker~t_68d2e5b60281','{"type":"task.reported","task":"t_68d2e5b60281","team":"tm_7bef3979dc79","report":{"kind":"completed","message":11,"payload":null}}');
INSERT INTO "events" VALUES(41,23,1798864808289,'checker~t_68d2e5b60281','{"type":"task.ended","task":"t_68d2e5b60281","team":"tm_7bef3979dc79","status":"completed","result":{"stored":11}}');
INSERT INTO "events" VALUES(42,24,1798864808291,'checker~t_68d2e5b60281','{"type":"tool.completed","call":{"reply":10,"index":0},"outcome":{"done":12}}');
INSERT INTO "events" VALUES(43,24,1798864808291,'checker~t_68d2e5b60281','{"type":"activation.completed","activation":3,"finish":"reported","useful":true,"tally":{"replies":1,"tool_calls":1,"usage":{"input":0,"cached_input":0,"output":0,"usd":0.0}}}');
INSERT INTO "events" VALUES(44,25,1798864809819,NULL,'{"type":"host.stopped"}');
INSERT INTO "events" VALUES(45,27,1798864811417,NULL,'{"type":"host.started"}');
INSERT INTO "events" VALUES(46,28,1798864811591,NULL,'{"type":"platform.inbound","platform":"chat","chat":"oc_a","message_id":"om_1","sender":["ou_ann"],"ask":"message","refusal":null}');
INSERT INTO "events" VALUES(47,28,1798864811591,NULL,'{"type":"message.created","id":3,"from":"user","to":{"agent":"pm"},"priority":"P2","kind":"message","body":{"stored":13},"route":{"platform":{"platform":"chat","chat":"oc_a","message_id":"om_1"}}}');
INSERT INTO "events" VALUES(48,28,1798864811591,'pm','{"type":"signal.created","id":4,"priority":"P2","cause":{"message":{"id":3,"waker":"user"}},"hops":0,"route":{"platform":{"platform":"chat","chat":"oc_a","message_id":"om_1"}}}');
INSERT INTO "events" VALUES(49,28,1798864811591,'pm','{"type":"activation.started","activation":4,"signals":[{"id":4,"priority":"P2","cause":{"message":{"id":3,"waker":"user"}},"hops":0,"route":{"platform":{"platform":"chat","chat":"oc_a","message_id":"om_1"}}}]}');
INSERT INTO "events" VALUES(50,29,1798864811597,'pm','{"type":"model.requested","request":1,"model":"script/any","job":"reply","cap":16384}');
INSERT INTO "events" VALUES(51,30,1798864811608,'pm','{"type":"model.failed","error":"reply 1 of `pm` in the script expects \"Any owls?\", but it received: <message from=\"user\" priority=\"P2\"> Count the herons. message_id: om_1 chat_id: oc_a chat_type: group sender_open_id: ou_ann </message>","next":"give_up","usage":{"input":0,"cached_input":0,"output":0,"usd":0.0}}');
INSERT INTO "events" VALUES(52,30,1798864811608,'pm','{"type":"activation.failed","activation":4,"error":"reply 1 of `pm` in the script expects \"Any owls?\", but it received: <message from=\"user\" priority=\"P2\"> Count the herons. message_id: om_1 chat_id: oc_a chat_type: group sender_open_id: ou_ann </message>","tally":{"replies":0,"tool_calls":0,"usage":{"input":0,"cached_input":0,"output":0,"usd":0.0}}}');
INSERT INTO "events" VALUES(53,30,1798864811608,'pm','{"type":"message.created","id":4,"from":{"agent":"pm"},"to":"user","priority":"P2","kind":"failure","body":{"text":"pm failed before finishing its work: reply 1 of `pm` in the script expects \"Any owls?\", but it received: <message from=\"user\" priority=\"P2\"> Count the herons. message_id: om_1 chat_id: oc_a chat_type: group sender_open_id: ou_ann </message>"},"route":{"platform":{"platform":"chat","chat":"oc_a","message_id":"om_1"}}}');
INSERT INTO "events" VALUES(54,30,1798864811608,NULL,'{"type":"platform.queued","platform":"chat","cargo":{"message":4},"targets":[{"reply_to":"om_1"},{"chat":"oc_a"}],"lane":"oc_a"}');
INSERT INTO "events" VALUES(55,31,1798864811624,NULL,'{"type":"platform.inbound_reaction","platform":"chat","chat":"oc_a","message_id":"om_1"}');
INSERT INTO "events" VALUES(56,32,1798864811633,NULL,'{"type":"platform.outbound","platform":"chat","parcel":54,"part":1,"parts":1}');
INSERT INTO "events" VALUES(57,33,1798864811664,NULL,'{"type":"platform.inbound","platform":"chat","chat":"oc_b","message_id":"om_2","sender":["ou_bob"],"ask":"message","refusal":null}');
INSERT INTO "events" VALUES(58,33,1798864811664,NULL,'{"type":"message.created","id":5,"from":"user","to":{"agent":"pm"},"priority":"P2","kind":"message","body":{"stored":14},"route":{"platform":{"platform":"chat","chat":"oc_b","message_id":"om_2"}}}');
INSERT INTO "events" VALUES(59,33,1798864811664,'pm','{"type":"signal.created","id":5,"priority":"P2","cause":{"message":{"id":5,"waker":"user"}},"hops":0,"route":{"platform":{"platform":"chat","chat":"oc_b","message_id":"om_2"}}}');
INSERT INTO "events" VALUES(60,33,1798864811664,'pm','{"type":"activation.started","activation":5,"signals":[{"id":5,"priority":"P2","cause":{"message":{"id":5,"waker":"user"}},"hops":0,"route":{"platform":{"platform":"chat","chat":"oc_b","message_id":"om_2"}},"handover":{"leaves_another":true,"returns_to":null}}]}');
INSERT INTO "events" VALUES(61,34,1798864811666,'pm','{"type":"model.requested","request":2,"model":"script/any","job":"reply","cap":16384}');
INSERT INTO "events" VALUES(62,35,1798864811670,'pm','{"type":"model.replied","reply":15,"usage":{"input":0,"cached_input":0,"output":0,"usd":0.0}}');
INSERT INTO "events" VALUES(63,35,1798864811670,'pm','{"type":"approval.requested","id":2,"asked_at":1798864811670,"subject":{"call":{"agent":"pm","call":{"reply":15,"index":0},"kind":{"tool":"write_todos","escape":null,"rule":null}}},"preview":null}');
INSERT INTO "events" VALUES(64,35,1798864811670,NULL,'{"type":"platform.queued","platform":"chat","cargo":{"approval":[2,"2-3d0d"]},"targets":[{"reply_to":"om_2"},{"chat":"oc_b"}],"lane":"oc_b"}');
INSERT INTO "events" VALUES(65,36,1798864811681,NULL,'{"type":"platform.inbound_reaction","platform":"chat","chat":"oc_b","message_id":"om_2"}');
INSERT INTO "events" VALUES(66,37,1798864811700,NULL,'{"type":"platform.outbound","platform":"chat","parcel":64,"part":1,"parts":1}');
INSERT INTO "events" VALUES(67,38,1798864811765,NULL,'{"type":"platform.inbound","platform":"chat","chat":"oc_a","message_id":"om_3","sender":["ou_ann"],"ask":"message","refusal":null}');
INSERT INTO "events" VALUES(68,38,1798864811765,NULL,'{"type":"message.created","id":6,"from":"user","to":{"agent":"pm"},"priority":"P2","kind":"message","body":{"stored":16},"route":{"platform":{"platform":"chat","chat":"oc_a","message_id":"om_3"}}}');
INSERT INTO "events" VALUES(69,38,1798864811765,'pm','{"type":"signal.created","id":6,"priority":"P2","cause":{"message":{"id":6,"waker":"user"}},"hops":0,"route":{"platform":{"platform":"chat","chat":"oc_a","message_id":"om_3"}}}');
INSERT INTO "events" VALUES(70,39,1798864811778,NULL,'{"type":"platform.inbound_reaction","platform":"chat","chat":"oc_a","message_id":"om_3"}');
INSERT INTO "events" VALUES(71,40,1798864821788,NULL,'{"type":"host.stopped"}');
CREATE TABLE head (id INTEGER PRIMARY KEY CHECK (id = 1), state TEXT NOT NULL) STRICT;
INSERT INTO "head" VALUES(1,'{"status":"running","paused":false,"hosted":false,"begun":true,"report":null,"submitted_at":0,"last_all_quiet_nudge":null,"last_ids":{"activation":5,"approval":2,"instance":4,"message":6,"plan":0,"schedule":0,"signal":6,"timer":0},"is_config_suspect":false,"declined":null,"limit":null,"forgiven":0,"resting":{},"windows":{},"guessed_windows":{},"only_tasks":false,"task_usage":{},"worktrees":{},"schedule_pace":0,"platforms":{"chat":{"last_inbound":{"platform":"chat","chat":"oc_a","message_id":"om_3"},"fault":null}}}');
CREATE TABLE inputs (
    seq     INTEGER PRIMARY KEY,
    at      INTEGER NOT NULL, -- milliseconds since the Unix epoch
    version TEXT NOT NULL,    -- the Volery that decided on it
    input   TEXT NOT NULL
) STRICT;
INSERT INTO "inputs" VALUES(1,1798864807020,'0.2.0','{"configure":{"name":"team","task":"Count the birds.","agents":{"pm":{"role":"pm","prompt":"","model":"script/any","tools":["messages.send","coordination.wait_for_signal","completion.submit","write_todos"],"workspace":"private","mounts":[],"env":{"SEASON":"migration","DB_PASSWORD":"dummy-wren-7391"},"summarize_at":"80%","limits":{"usd":0.0,"tokens":0}},"guide":{"role":"guide","prompt":"","model":"script/any","tools":["write_todos"],"workspace":"private","mounts":[],"env":{},"summarize_at":"80%","limits":{"usd":0.0,"tokens":0}},"counter":{"role":"counter","prompt":"","model":"script/any","tools":[],"workspace":"private","mounts":[],"env":{},"summarize_at":"80%","limits":{"usd":0.0,"tokens":0}},"checker":{"role":"checker","prompt":"","model":"script/any","tools":[],"workspace":"private","mounts":[],"env":{},"summarize_at":"80%","limits":{"usd":0.0,"tokens":0}}},"watch":{"enabled":true,"debounce":"200ms"},"tools":{"toolpacks":["core","web"],"allow_hosts":[]},"permissions":{"ask":["write_todos"],"deny":[]},"channels":["#project","#blocked"],"scheduler":{"kind":"nonpreemptive-signals","max_signals_per_activation":20,"no_effect_nudge":{"enabled":true,"priority":"P2","max_consecutive":0,"initial_delay_ms":30000,"backoff_factor":2.0,"max_delay_ms":300000},"failed_nudge":{"enabled":false,"priority":"P2","max_consecutive":3,"initial_delay_ms":60000,"backoff_factor":2.0,"max_delay_ms":900000},"all_quiet_nudge":{"enabled":false,"target_agent":"pm","priority":"P2","cooldown_ms":300000},"quiet_agent_monitor":{"enabled":false,"rules":[]},"failed_agent_monitor":{"enabled":false,"rules":[]}},"communication":{"coordinator_agent":"pm","restrict_non_coordinator_to_coordinator":false,"non_coordinator_max_priority":"P2","pm_routine_verifier_priority":"P3"},"limits":{"usd":10.0,"window":"24h","concurrent_activations":32,"repeated_calls":5,"hops_without_progress":40,"max_depth":1,"max_subagents":32,"max_retries":0},"backend":{"kind":"local","sandbox":"auto","network":"off","docker":{"mounts":[],"proxy":{"inherit_env":true,"rewrite_localhost":true}},"runner":{"mode":"ai","model":"script/any","models":{"providers":{"script":{"type":"script","headers":{},"options":{},"script":{"pm":[{"expect":"Any owls?","calls":[{"tool":"write_todos","args":{"todos":[{"content":"Owls","status":"in_progress"}]}}]},{"calls":[{"tool":"messages.send","args":{"recipient":"user","body":"No owls."}},{"tool":"coordination.wait_for_signal","args":{}}]},{"expect":"Well?","calls":[{"tool":"completion.submit","args":{"report":"Seven herons."}}]}],"guide":[{"calls":[{"tool":"write_todos","args":{"todos":[{"content":"Look","status":"in_progress"}]}}]},{"text":"I am looking."},{"calls":[{"tool":"write_todos","args":{"todos":[{"content":"Look","status":"completed"}]}}]},{"text":"I have looked."}],"counter":[{"text":"Herons wade."}],"checker":[{"calls":[{"tool":"report_task_event","args":{"type":"completed","message":"It holds up."}}]}]}}},"presets":{}}}},"platforms":[{"id":"chat","kind":"feishu","enabled":true,"domain":"http://127.0.0.1:39471","app_id_env":"FEISHU_APP_ID","app_secret_env":"FEISHU_APP_SECRET","inbound":{"enabled":true,"recipient":"pm","priority":"P2","sender":"user","include_metadata":true,"allowed_chat_types":["group"],"group_message_mode":"bot_mentions","bot_open_id_env":"FEISHU_BOT_OPEN_ID","reaction_ack":{"enabled":true,"emoji_type":"Typing"}},"outbound":{"enabled":true,"recipient":"user","reply_to_last_inbound":true,"default_receive_id_type":"chat_id","poll_interval_ms":2000}}],"observability":{"http":{"enabled":true,"host":"127.0.0.1","port":39400},"webui":{"enabled":true}}}}');
INSERT INTO "inputs" VALUES(2,1798864807132,'0.2.0','"host_started"');
INSERT INTO "inputs" VALUES(3,1798864807136,'0.2.0','{"open_chat":"guide"}');
INSERT INTO "inputs" VALUES(4,1798864807136,'0.2.0','{"converse":{"to":"guide~1","priority":"P1","body":1}}');
INSERT INTO "inputs" VALUES(5,1798864807139,'0.2.0','{"quoted":{"agent":"guide~1","quote":{"Ok":{"job":"reply","bytes":1290,"likely_input":323,"most_input":1290,"window":260000,"cap":16384,"can_grow":true,"rates":{"input":0.0,"output":0.0}}}}}');
INSERT INTO "inputs" VALUES(6,1798864807157,'0.2.0','{"model_replied":{"agent":"guide~1","request":1,"reply":{"id":2,"has_text":false,"truncated":false,"calls":[[{"act":{"tool":"write_todos","workspace":"private"}},624958200]]},"usage":{"input":0,"cached_input":0,"output":0,"usd":0.0}}}');
INSERT INTO "inputs" VALUES(7,1798864807182,'0.2.0','"host_stopped"');
INSERT INTO "inputs" VALUES(8,1798864807244,'0.2.0','{"answer":{"approval":1,"verdict":"allow_for_chat"}}');
INSERT INTO "inputs" VALUES(9,1798864807334,'0.2.0','"host_started"');
INSERT INTO "inputs" VALUES(10,1798864807340,'0.2.0','{"resume_chat":"guide~1"}');
INSERT INTO "inputs" VALUES(11,1798864807348,'0.2.0','{"tool_finished":{"agent":"guide~1","call":{"reply":2,"index":0},"output":3,"fingerprint":2040081555,"failed":false}}');
INSERT INTO "inputs" VALUES(12,1798864807348,'0.2.0','{"quoted":{"agent":"guide~1","quote":{"Ok":{"job":"reply","bytes":1485,"likely_input":297,"most_input":297,"window":260000,"cap":16384,"can_grow":true,"rates":{"input":0.0,"output":0.0}}}}}');
INSERT INTO "inputs" VALUES(13,1798864807354,'0.2.0','{"model_replied":{"agent":"guide~1","request":2,"reply":{"id":4,"has_text":true,"truncated":false,"calls":[]},"usage":{"input":0,"cached_input":0,"output":0,"usd":0.0}}}');
INSERT INTO "inputs" VALUES(14,1798864807375,'0.2.0','"host_stopped"');
INSERT INTO "inputs" VALUES(15,1798864807664,'0.2.0','"host_started_for_tasks"');
INSERT INTO "inputs" VALUES(16,1798864807762,'0.2.0','{"task":{"by":null,"op":{"create_team":{"id":"tm_7bef3979dc79","charter":{"title":"Waders","objective":null,"metadata":null,"cwd":"/tmp/fixture/repo","worktrees":false,"strategy":null,"checks":[],"may_skip_checks":false,"requires_reviewer":false}}}}}');
INSERT INTO "inputs" VALUES(17,1798864807875,'0.2.0','{"task":{"by":null,"op":{"submit":{"id":"t_2bceb91f5900","order":{"objective":5,"brief":6,"role":"counter","role_reason":null,"kind":"builtin","model":"script/any","options":{},"bypass":false,"pane":null,"cwd":"/tmp/fixture/repo","worktree":false,"from":[],"team":"tm_7bef3979dc79","position":"worker","priority":"normal","timeout_ms":null,"metadata":null,"may_delegate":false}}}}}');
INSERT INTO "inputs" VALUES(18,1798864807876,'0.2.0','{"quoted":{"agent":"counter~t_2bceb91f5900","quote":{"Ok":{"job":"reply","bytes":2593,"likely_input":649,"most_input":2593,"window":260000,"cap":16384,"can_grow":true,"rates":{"input":0.0,"output":0.0}}}}}');
INSERT INTO "inputs" VALUES(19,1798864808024,'0.2.0','{"model_replied":{"agent":"counter~t_2bceb91f5900","request":1,"reply":{"id":7,"has_text":true,"truncated":false,"calls":[]},"usage":{"input":0,"cached_input":0,"output":0,"usd":0.0}}}');
INSERT INTO "inputs" VALUES(20,1798864808275,'0.2.0','{"task":{"by":null,"op":{"submit":{"id":"t_68d2e5b60281","order":{"objective":8,"brief":9,"role":"checker","role_reason":null,"kind":"builtin","model":"script/any","options":{},"bypass":false,"pane":null,"cwd":"/tmp/fixture/repo","worktree":false,"from":[],"team":"tm_7bef3979dc79","position":"reviewer","priority":"normal","timeout_ms":null,"metadata":null,"may_delegate":false}}}}}');
INSERT INTO "inputs" VALUES(21,1798864808277,'0.2.0','{"quoted":{"agent":"checker~t_68d2e5b60281","quote":{"Ok":{"job":"reply","bytes":2644,"likely_input":661,"most_input":2644,"window":260000,"cap":16384,"can_grow":true,"rates":{"input":0.0,"output":0.0}}}}}');
INSERT INTO "inputs" VALUES(22,1798864808284,'0.2.0','{"model_replied":{"agent":"checker~t_68d2e5b60281","request":1,"reply":{"id":10,"has_text":false,"truncated":false,"calls":[[{"act":{"tool":"volery.report_task_event","workspace":"project"}},842056094]]},"usage":{"input":0,"cached_input":0,"output":0,"usd":0.0}}}');
INSERT INTO "inputs" VALUES(23,1798864808289,'0.2.0','{"task":{"by":"t_68d2e5b60281","op":{"report":{"task":"t_68d2e5b60281","report":{"kind":"completed","message":11,"payload":null}}}}}');
INSERT INTO "inputs" VALUES(24,1798864808291,'0.2.0','{"tool_finished":{"agent":"checker~t_68d2e5b60281","call":{"reply":10,"index":0},"output":12,"fingerprint":706890726,"failed":false}}');
INSERT INTO "inputs" VALUES(25,1798864809819,'0.2.0','"host_stopped"');
INSERT INTO "inputs" VALUES(26,1798864811348,'0.2.0','"start"');
INSERT INTO "inputs" VALUES(27,1798864811417,'0.2.0','"host_started"');
INSERT INTO "inputs" VALUES(28,1798864811591,'0.2.0','{"bridge":{"heard":{"post":{"platform":"chat","chat":"oc_a","message_id":"om_1"},"sender":["ou_ann"],"ask":"message","text":13}}}');
INSERT INTO "inputs" VALUES(29,1798864811597,'0.2.0','{"quoted":{"agent":"pm","quote":{"Ok":{"job":"reply","bytes":3024,"likely_input":756,"most_input":3024,"window":260000,"cap":16384,"can_grow":true,"rates":{"input":0.0,"output":0.0}}}}}');
INSERT INTO "inputs" VALUES(30,1798864811608,'0.2.0','{"model_failed":{"agent":"pm","request":1,"error":"reply 1 of `pm` in the script expects \"Any owls?\", but it received: <message from=\"user\" priority=\"P2\"> Count the herons. message_id: om_1 chat_id: oc_a chat_type: group sender_open_id: ou_ann </message>","remedy":"none","billed":null}}');
INSERT INTO "inputs" VALUES(31,1798864811624,'0.2.0','{"bridge":{"reacted":{"post":{"platform":"chat","chat":"oc_a","message_id":"om_1"},"error":null}}}');
INSERT INTO "inputs" VALUES(32,1798864811633,'0.2.0','{"bridge":{"carried":{"platform":"chat","parcel":54,"fate":{"sent":{"part":1,"parts":1}}}}}');
INSERT INTO "inputs" VALUES(33,1798864811664,'0.2.0','{"bridge":{"heard":{"post":{"platform":"chat","chat":"oc_b","message_id":"om_2"},"sender":["ou_bob"],"ask":"message","text":14}}}');
INSERT INTO "inputs" VALUES(34,1798864811666,'0.2.0','{"quoted":{"agent":"pm","quote":{"Ok":{"job":"reply","bytes":3388,"likely_input":847,"most_input":3388,"window":260000,"cap":16384,"can_grow":true,"rates":{"input":0.0,"output":0.0}}}}}');
INSERT INTO "inputs" VALUES(35,1798864811670,'0.2.0','{"model_replied":{"agent":"pm","request":2,"reply":{"id":15,"has_text":false,"truncated":false,"calls":[[{"act":{"tool":"write_todos","workspace":"private"}},1508656693]]},"usage":{"input":0,"cached_input":0,"output":0,"usd":0.0}}}');
INSERT INTO "inputs" VALUES(36,1798864811681,'0.2.0','{"bridge":{"reacted":{"post":{"platform":"chat","chat":"oc_b","message_id":"om_2"},"error":null}}}');
INSERT INTO "inputs" VALUES(37,1798864811700,'0.2.0','{"bridge":{"carried":{"platform":"chat","parcel":64,"fate":{"sent":{"part":1,"parts":1}}}}}');
INSERT INTO "inputs" VALUES(38,1798864811765,'0.2.0','{"bridge":{"heard":{"post":{"platform":"chat","chat":"oc_a","message_id":"om_3"},"sender":["ou_ann"],"ask":"message","text":16}}}');
INSERT INTO "inputs" VALUES(39,1798864811778,'0.2.0','{"bridge":{"reacted":{"post":{"platform":"chat","chat":"oc_a","message_id":"om_3"},"error":null}}}');
INSERT INTO "inputs" VALUES(40,1798864821788,'0.2.0','"host_stopped"');
CREATE TABLE messages (id INTEGER PRIMARY KEY, event INTEGER NOT NULL, recipient TEXT) STRICT;
INSERT INTO "messages" VALUES(1,5,'{"agent":"guide~1"}');
INSERT INTO "messages" VALUES(2,18,'"user"');
INSERT INTO "messages" VALUES(3,47,'{"agent":"pm"}');
INSERT INTO "messages" VALUES(4,53,'"user"');
INSERT INTO "messages" VALUES(5,58,'{"agent":"pm"}');
INSERT INTO "messages" VALUES(6,68,'{"agent":"pm"}');
CREATE TABLE outbox (
    event    INTEGER PRIMARY KEY,
    platform TEXT NOT NULL,
    lane     TEXT NOT NULL,
    sent     INTEGER NOT NULL -- parts
) STRICT;
CREATE TABLE plans (id INTEGER PRIMARY KEY, state TEXT NOT NULL) STRICT;
CREATE TABLE receipts (key TEXT PRIMARY KEY, receipt TEXT NOT NULL) STRICT, WITHOUT ROWID;
INSERT INTO "receipts" VALUES('user:platform:chat:om_1','["15a41f043d76619b3ea4b56e6fc8f496",{"message":3,"chat":null,"task":null,"team":null,"answer":null,"is_repeat":false}]');
INSERT INTO "receipts" VALUES('user:platform:chat:om_2','["a68f9033ba44237310c8ed2f334350e5",{"message":5,"chat":null,"task":null,"team":null,"answer":null,"is_repeat":false}]');
INSERT INTO "receipts" VALUES('user:platform:chat:om_3','["4b1eccff64ffa379950ce6fe8c0dc4cd",{"message":6,"chat":null,"task":null,"team":null,"answer":null,"is_repeat":false}]');
CREATE TABLE schedules (id INTEGER PRIMARY KEY, state TEXT NOT NULL) STRICT;
CREATE TABLE signals (id INTEGER PRIMARY KEY, agent TEXT NOT NULL, state TEXT NOT NULL) STRICT;
INSERT INTO "signals" VALUES(6,'pm','{"id":6,"priority":"P2","cause":{"message":{"id":6,"waker":"user"}},"hops":0,"route":{"platform":{"platform":"chat","chat":"oc_a","message_id":"om_3"}}}');
CREATE TABLE spend (
    until INTEGER NOT NULL,
    agent TEXT NOT NULL,
    state TEXT NOT NULL,
    PRIMARY KEY (until, agent)
) STRICT, WITHOUT ROWID;
INSERT INTO "spend" VALUES(1798864848000,'checker','{"usd":0.0,"tokens":0,"unpriced":0}');
INSERT INTO "spend" VALUES(1798864848000,'counter','{"usd":0.0,"tokens":0,"unpriced":0}');
INSERT INTO "spend" VALUES(1798864848000,'guide','{"usd":0.0,"tokens":0,"unpriced":0}');
INSERT INTO "spend" VALUES(1798864848000,'pm','{"usd":0.0,"tokens":0,"unpriced":0}');
CREATE TABLE tasks (id TEXT PRIMARY KEY, state TEXT NOT NULL) STRICT;
INSERT INTO "tasks" VALUES('t_2bceb91f5900','{"id":"t_2bceb91f5900","number":3,"agent":"counter~t_2bceb91f5900","parent":null,"order":{"objective":5,"brief":6,"role":"counter","role_reason":null,"kind":"builtin","model":"script/any","options":{},"bypass":false,"pane":null,"cwd":"/tmp/fixture/repo","worktree":false,"from":[],"team":"tm_7bef3979dc79","position":"worker","priority":"normal","timeout_ms":null,"metadata":null,"may_delegate":false},"created_at":1798864807875,"status":"completed","started_at":1798864807875,"ended_at":1798864808024,"deadline":null,"summary":{"stored":7},"is_reported":false,"need":null,"question":null,"claim":null,"settlements":0,"is_settling":false,"send_backs":0,"checks":null,"denied_calls":0,"delegated":0,"unheard":[],"undelivered":[],"usage":{"input":0,"cached_input":0,"output":0,"usd":0.0},"tree":null}');
INSERT INTO "tasks" VALUES('t_68d2e5b60281','{"id":"t_68d2e5b60281","number":4,"agent":"checker~t_68d2e5b60281","parent":null,"order":{"objective":8,"brief":9,"role":"checker","role_reason":null,"kind":"builtin","model":"script/any","options":{},"bypass":false,"pane":null,"cwd":"/tmp/fixture/repo","worktree":false,"from":[],"team":"tm_7bef3979dc79","position":"reviewer","priority":"normal","timeout_ms":null,"metadata":null,"may_delegate":false},"created_at":1798864808275,"status":"completed","started_at":1798864808275,"ended_at":1798864808289,"deadline":null,"summary":{"stored":11},"is_reported":true,"need":null,"question":null,"claim":null,"settlements":0,"is_settling":false,"send_backs":0,"checks":null,"denied_calls":0,"delegated":0,"unheard":[],"undelivered":[],"usage":{"input":0,"cached_input":0,"output":0,"usd":0.0},"tree":null}');
CREATE TABLE team_events (
    team  TEXT NOT NULL,
    event INTEGER NOT NULL,
    PRIMARY KEY (team, event)
) STRICT, WITHOUT ROWID;
INSERT INTO "team_events" VALUES('tm_7bef3979dc79',22);
INSERT INTO "team_events" VALUES('tm_7bef3979dc79',23);
INSERT INTO "team_events" VALUES('tm_7bef3979dc79',26);
INSERT INTO "team_events" VALUES('tm_7bef3979dc79',27);
INSERT INTO "team_events" VALUES('tm_7bef3979dc79',31);
INSERT INTO "team_events" VALUES('tm_7bef3979dc79',32);
INSERT INTO "team_events" VALUES('tm_7bef3979dc79',33);
INSERT INTO "team_events" VALUES('tm_7bef3979dc79',36);
INSERT INTO "team_events" VALUES('tm_7bef3979dc79',40);
INSERT INTO "team_events" VALUES('tm_7bef3979dc79',41);
CREATE TABLE teams (id TEXT PRIMARY KEY, state TEXT NOT NULL) STRICT;
INSERT INTO "teams" VALUES('tm_7bef3979dc79','{"id":"tm_7bef3979dc79","number":2,"parent":null,"charter":{"title":"Waders","objective":null,"metadata":null,"cwd":"/tmp/fixture/repo","worktrees":false,"strategy":null,"checks":[],"may_skip_checks":false,"requires_reviewer":false},"created_at":1798864807762,"started_at":1798864807875,"completed_at":1798864808024}');
CREATE TABLE timers (id INTEGER PRIMARY KEY, state TEXT NOT NULL) STRICT;
CREATE TABLE totals (
    second   INTEGER PRIMARY KEY,
    usd      INTEGER NOT NULL, -- billionths
    tokens   INTEGER NOT NULL,
    unpriced INTEGER NOT NULL
) STRICT;
CREATE INDEX events_by_agent ON events (agent);
CREATE INDEX tasks_by_team ON tasks (state ->> '$.order.team');
CREATE INDEX tasks_by_parent ON tasks (state ->> '$.parent');
CREATE INDEX messages_by_recipient ON messages (recipient);
CREATE INDEX outbox_by_lane ON outbox (platform, lane, event);
COMMIT;
