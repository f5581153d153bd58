BEGIN TRANSACTION;
CREATE TABLE cursors (
    account TEXT NOT NULL, channel TEXT NOT NULL, direct INTEGER NOT NULL, message INTEGER NOT NULL, at REAL NOT NULL,
    PRIMARY KEY (account, channel)
) WITHOUT ROWID;
INSERT INTO "cursors" VALUES('default','10',0,1000,1.79827401881537556646e+09);
INSERT INTO "cursors" VALUES('default','20',0,1004,1.79827401884621477122e+09);
INSERT INTO "cursors" VALUES('default','21',0,1008,1.79827401890212368968e+09);
INSERT INTO "cursors" VALUES('default','22',0,1015,1.79827401890330433849e+09);
INSERT INTO "cursors" VALUES('default','23',0,1018,1.79827401891278934476e+09);
INSERT INTO "cursors" VALUES('default','24',0,1022,1.79827401892513680453e+09);
INSERT INTO "cursors" VALUES('default','25',0,1026,1.7982740189683902263e+09);
INSERT INTO "cursors" VALUES('default','26',0,1032,1.79827401898685908321e+09);
INSERT INTO "cursors" VALUES('default','27',0,1039,1.7982740190473353863e+09);
CREATE TABLE files (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    session TEXT, run TEXT, name TEXT NOT NULL, created_at REAL NOT NULL, data BLOB NOT NULL
);
INSERT INTO "files" VALUES(1,'agent:coder:subagent:4bad3139-3135-4dea-85b4-8edfa5aca677','6ac8abd4-c2e1-4692-8276-0eb505aca2ab','small.txt',1.79827401902625656129e+09,X'534D414C4C');
INSERT INTO "files" VALUES(2,'agent:coder:subagent:4bad3139-3135-4dea-85b4-8edfa5aca677','6ac8abd4-c2e1-4692-8276-0eb505aca2ab','big.txt',1.79827401902697491648e+09,CAST(printf('%.*c', 100000, 'x') AS BLOB));
CREATE TABLE forgotten (
    member TEXT NOT NULL, guild TEXT NOT NULL, at REAL NOT NULL,
    PRIMARY KEY (member, guild)
) WITHOUT ROWID;
CREATE TABLE heartbeat (at REAL NOT NULL);
INSERT INTO "heartbeat" VALUES(1.79827401881354570394e+09);
CREATE TABLE inbox (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    run TEXT, text TEXT NOT NULL, attachments TEXT NOT NULL, message TEXT NOT NULL, previous TEXT NOT NULL
);
INSERT INTO "inbox" VALUES(4,'agent:main:discord:channel:20',NULL,'<crew:outcome run="#1" agent="coder" status="done" task="look at CARLS-WORDS">
looked
</crew:outcome>','[]','','');
INSERT INTO "inbox" VALUES(7,'agent:reviewer:subagent:69ee70f2-dca7-4baa-906f-e96eac8eab7a',NULL,'[2026-12-26 08:33 UTC] carl: CARLS-ASIDE','[]','','');
INSERT INTO "inbox" VALUES(8,'agent:main:discord:channel:21',NULL,'<crew:outcome run="#1" agent="coder" status="killed" task="organise">
Killed by bob.
-# Tools called: sessions_spawn ×1, sessions_yield ×1

⏹️ **#2 reviewer** · killed
about CARLS-ASIDE
</crew:outcome>','[]','','');
INSERT INTO "inbox" VALUES(18,'agent:main:discord:channel:27',NULL,'<crew:outcome run="#1" agent="coder" status="done" task="draw">
UNSENT-RESULT
</crew:outcome>','[]','','');
CREATE TABLE participants (
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    member TEXT NOT NULL,
    PRIMARY KEY (session, member)
) WITHOUT ROWID;
INSERT INTO "participants" VALUES('agent:coder:subagent:0ba3a3db-c01c-4c73-8176-79934d3d3108','1');
INSERT INTO "participants" VALUES('agent:coder:subagent:1bbcdc8a-7d5d-407f-9c18-60ced3e9010e','1');
INSERT INTO "participants" VALUES('agent:coder:subagent:4bad3139-3135-4dea-85b4-8edfa5aca677','1');
INSERT INTO "participants" VALUES('agent:coder:subagent:88d8e2ea-18c1-49a9-afd4-fbdd3fdbc85c','1');
INSERT INTO "participants" VALUES('agent:coder:subagent:bc974bca-1828-4f62-886e-7f7c1406fdcb','2');
INSERT INTO "participants" VALUES('agent:coder:subagent:bfd964f9-307d-43b9-890e-a90ea16b3eb9','2');
INSERT INTO "participants" VALUES('agent:coder:subagent:f9e00284-5060-45c5-8a20-6fe2fc37c485','1');
INSERT INTO "participants" VALUES('agent:coder:subagent:ff5d877b-2b30-4ba7-9bdf-3551f7b740c3','1');
INSERT INTO "participants" VALUES('agent:main:discord:channel:20','2');
INSERT INTO "participants" VALUES('agent:main:discord:channel:20','6');
INSERT INTO "participants" VALUES('agent:main:discord:channel:21','2');
INSERT INTO "participants" VALUES('agent:main:discord:channel:22','1');
INSERT INTO "participants" VALUES('agent:main:discord:channel:23','1');
INSERT INTO "participants" VALUES('agent:main:discord:channel:24','1');
INSERT INTO "participants" VALUES('agent:main:discord:channel:25','1');
INSERT INTO "participants" VALUES('agent:main:discord:channel:26','1');
INSERT INTO "participants" VALUES('agent:main:discord:channel:27','1');
INSERT INTO "participants" VALUES('agent:reviewer:subagent:35b83a76-2c8e-453f-b658-6d17ceb0cdff','1');
INSERT INTO "participants" VALUES('agent:reviewer:subagent:69ee70f2-dca7-4baa-906f-e96eac8eab7a','2');
INSERT INTO "participants" VALUES('agent:reviewer:subagent:69ee70f2-dca7-4baa-906f-e96eac8eab7a','6');
CREATE TABLE posts (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    purpose TEXT NOT NULL, priority INTEGER NOT NULL,
    account TEXT NOT NULL, channel TEXT NOT NULL, fallbacks TEXT NOT NULL, post TEXT NOT NULL, opens TEXT,
    session TEXT, run TEXT, due REAL, revision INTEGER NOT NULL, tried TEXT, tried_at REAL NOT NULL,
    message TEXT, by_webhook INTEGER NOT NULL, sent_at REAL NOT NULL, created_at REAL NOT NULL
);
INSERT INTO "posts" VALUES(1,'notice',3,'default','20','["dm:6"]','{"text":"noted","reply_to":"1002"}',NULL,'agent:main:discord:channel:20','cfbb3a0e-60de-4a11-a4ff-1ec1fc0a7089',NULL,1,NULL,1.79827401884563565256e+09,'1003',0,1.79827401884583377837e+09,1.79827401884490966797e+09);
INSERT INTO "posts" VALUES(2,'card',2,'default','20','[]','{"text":""}',NULL,NULL,NULL,NULL,1,NULL,0.0,NULL,0,0.0,1.79827401885812854761e+09);
INSERT INTO "posts" VALUES(3,'notice',3,'default','20','["dm:2"]','{"text":"done","reply_to":"1004"}',NULL,'agent:main:discord:channel:20','7af990ba-a39e-44f9-b5bc-dbec7aea334e',NULL,1,NULL,1.79827401887264227866e+09,'1006',0,1.79827401887277340888e+09,1.79827401886728477473e+09);
INSERT INTO "posts" VALUES(4,'result',3,'default','20','["dm:2"]','{"text":"✅ **#1 coder** · done <@2>\n-# 0s · 1.1k tokens · $0.02 · look at CARLS-WORDS\nlooked","ping":"2"}',NULL,'agent:coder:subagent:bfd964f9-307d-43b9-890e-a90ea16b3eb9','446c7edf-ddfc-497d-a9be-13744a514dde',NULL,1,NULL,1.79827401887291741374e+09,'1007',0,1.79827401887301301956e+09,1.79827401887174987793e+09);
INSERT INTO "posts" VALUES(5,'card',3,'default','21','[]','{"text":"▶️ **#1 coder** · running\norganise\n-# `p/coder` · asked <t:1798274018:R>","buttons":[[{"label":"Kill","verb":"kill","target":"c0033413-8c2b-4d74-b859-554733520961","style":"danger"},{"label":"Steer","verb":"steer","target":"c0033413-8c2b-4d74-b859-554733520961"},{"label":"Log","verb":"log","target":"c0033413-8c2b-4d74-b859-554733520961"}]]}',NULL,NULL,NULL,1.79827401909425377843e+09,9,NULL,1.79827401887474703787e+09,'1009',0,1.79827401887493681909e+09,1.79827401887390470503e+09);
INSERT INTO "posts" VALUES(6,'card',2,'default','21','[]','{"text":""}',NULL,NULL,NULL,NULL,2,NULL,0.0,NULL,0,0.0,1.79827401888663125041e+09);
INSERT INTO "posts" VALUES(7,'result',3,'default','21','["dm:2"]','{"text":"⏹️ **#1 coder** · killed <@2> · 2 runs with its descendants\n-# 0s · 1.1k tokens · $0.02 · organise\nKilled by bob.\n**Work so far**\n-# Tools called: sessions_spawn ×1, sessions_yield ×1\n\n⏹️ **#2 reviewer** · killed\nabout CARLS-ASIDE","buttons":[[{"label":"Continue","verb":"retry","target":"c0033413-8c2b-4d74-b859-554733520961"}]]}',NULL,'agent:coder:subagent:bc974bca-1828-4f62-886e-7f7c1406fdcb','c0033413-8c2b-4d74-b859-554733520961',NULL,1,NULL,1798274018.90262,'1014',0,1.79827401890275311467e+09,1.79827401890159964568e+09);
INSERT INTO "posts" VALUES(8,'card',2,'default','22','[]','{"text":""}',NULL,NULL,NULL,1.79827402090813851355e+09,0,NULL,0.0,NULL,0,0.0,1.79827401890813732146e+09);
INSERT INTO "posts" VALUES(9,'question',3,'default','22','["dm:1"]','{"text":"❓ **#1 coder** asks <@1>\nWhich colour?","buttons":[[{"label":"red","verb":"choose","target":"1","text":"0"},{"label":"blue","verb":"choose","target":"1","text":"1"},{"label":"Other…","verb":"answer","target":"1"}]],"ping":"1"}',NULL,'agent:coder:subagent:1bbcdc8a-7d5d-407f-9c18-60ced3e9010e','730c845e-2252-4430-8091-5c22b43c263b',NULL,1,NULL,1.79827401891242504112e+09,'1017',0,1.79827401891252684588e+09,1.79827401891197919845e+09);
INSERT INTO "posts" VALUES(10,'card',2,'default','23','[]','{"text":""}',NULL,NULL,NULL,1.79827402091330122951e+09,0,NULL,0.0,NULL,0,0.0,1.79827401891330051425e+09);
INSERT INTO "posts" VALUES(11,'question',3,'default','23','["dm:1"]','{"text":"🔐 **#1 coder**, for <@1>, wants to do this outside the sandbox:\n```\necho APPROVED-OUTPUT\n```","buttons":[[{"label":"Approve","verb":"approve","target":"2","text":"once","style":"good"},{"label":"Allow for this run","verb":"approve","target":"2","text":"run"},{"label":"Deny","verb":"approve","target":"2","text":"deny","style":"danger"}]]}',NULL,'agent:coder:subagent:ff5d877b-2b30-4ba7-9bdf-3551f7b740c3','6fe1c2af-888c-43fc-96fa-253dc98d44db',NULL,1,NULL,1.79827401892478299142e+09,'1021',0,1798274018.92489,1.79827401892427301407e+09);
INSERT INTO "posts" VALUES(12,'card',2,'default','24','[]','{"text":""}',NULL,NULL,NULL,1.79827402093662619591e+09,0,NULL,0.0,NULL,0,0.0,1.79827401893662405015e+09);
INSERT INTO "posts" VALUES(13,'card',2,'default','25','[]','{"text":""}',NULL,NULL,NULL,1798274020.95549,0,NULL,0.0,NULL,0,0.0,1.79827401895548820496e+09);
INSERT INTO "posts" VALUES(14,'question',3,'default','25','["dm:1"]','{"text":"🔐 **#1 coder**, for <@1>, wants to do this outside the sandbox:\n```\nsleep 60\n```\n-# Approved by owner"}',NULL,'agent:coder:subagent:88d8e2ea-18c1-49a9-afd4-fbdd3fdbc85c','d6f0e9da-c63d-43fc-b081-d699cedf4427',NULL,3,NULL,1.79827401896286964417e+09,'1030',0,1.798274018976000309e+09,1.79827401896233296397e+09);
INSERT INTO "posts" VALUES(15,'card',2,'default','26','[]','{"text":""}',NULL,NULL,NULL,1.79827402098991465575e+09,0,NULL,0.0,NULL,0,0.0,1.79827401898991274835e+09);
INSERT INTO "posts" VALUES(16,'card',2,'default','27','[]','{"text":""}',NULL,NULL,NULL,NULL,1,NULL,0.0,NULL,0,0.0,1.79827401900048184399e+09);
INSERT INTO "posts" VALUES(17,'result',0,'default','27','["dm:1"]','{"text":"✅ **#1 coder** · done <@1>\n-# 0s · 3.3k tokens · $0.06\nUNSENT-RESULT","files":[{"name":"small.txt","id":1,"size":5},{"name":"big.txt","id":2,"size":100000}],"ping":"1","reply_to":"1034"}',NULL,'agent:coder:subagent:4bad3139-3135-4dea-85b4-8edfa5aca677','6ac8abd4-c2e1-4692-8276-0eb505aca2ab',1.79827401904488754272e+09,0,'✅ **#1 coder** · done <@1>
-# 0s · 3.3k tokens · $0.06
UNSENT-RESULT',1798274019.04563,NULL,0,0.0,1.79827401904488682745e+09);
INSERT INTO "posts" VALUES(18,'notice',0,'default','27','[]','{"text":"**Recent**\n✅ **#1 coder** · done\n-# draw · 0s · $0.06","reply_to":"1039"}',NULL,NULL,NULL,1.79827401904742884639e+09,0,NULL,0.0,NULL,0,0.0,1.79827401904742813112e+09);
CREATE TABLE questions (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    run TEXT NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
    key TEXT NOT NULL, approval INTEGER NOT NULL, choices TEXT NOT NULL, expires_at REAL NOT NULL,
    post INTEGER NOT NULL, answer TEXT, closed INTEGER NOT NULL,
    UNIQUE (run, key)
);
INSERT INTO "questions" VALUES(1,'730c845e-2252-4430-8091-5c22b43c263b','1.0',0,'["red","blue"]',1.79827581891164207461e+09,9,NULL,0);
INSERT INTO "questions" VALUES(2,'6fe1c2af-888c-43fc-96fa-253dc98d44db','1.1',1,'[]',1.79827581892394542696e+09,11,NULL,0);
INSERT INTO "questions" VALUES(3,'d6f0e9da-c63d-43fc-b081-d699cedf4427','1.1',1,'[]',1.79827581896207857126e+09,14,'once',1);
CREATE TABLE requests (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    place TEXT NOT NULL, member TEXT NOT NULL, message TEXT, attachments TEXT NOT NULL,
    usd REAL NOT NULL, tokens INTEGER NOT NULL, calls INTEGER NOT NULL,
    closed INTEGER NOT NULL, created_at REAL NOT NULL
);
INSERT INTO "requests" VALUES(1,'{"account":"default","channel":"20","name":"dev-talk","guild":"5","guild_name":"My Team"}','{"id":"6","name":"carl"}','1002','[]',0.02,1100,1,0,1.79827401882224893574e+09);
INSERT INTO "requests" VALUES(2,'{"account":"default","channel":"20","name":"dev-talk","guild":"5","guild_name":"My Team"}','{"id":"2","name":"bob"}','1004','[]',0.06,3300,3,0,1.79827401884641098969e+09);
INSERT INTO "requests" VALUES(3,'{"account":"default","channel":"21","name":"dev-talk","guild":"5","guild_name":"My Team"}','{"id":"2","name":"bob"}','1009','[]',0.04,2200,2,1,1.79827401887343311308e+09);
INSERT INTO "requests" VALUES(4,'{"account":"default","channel":"22","name":"dev-talk","guild":"5","guild_name":"My Team"}','{"id":"1","name":"ann"}','1015','[]',0.02,1100,1,0,1.79827401890755462642e+09);
INSERT INTO "requests" VALUES(5,'{"account":"default","channel":"23","name":"dev-talk","guild":"5","guild_name":"My Team"}','{"id":"1","name":"ann"}','1018','[]',0.02,1100,1,0,1.79827401891292285919e+09);
INSERT INTO "requests" VALUES(6,'{"account":"default","channel":"24","name":"dev-talk","guild":"5","guild_name":"My Team"}','{"id":"1","name":"ann"}','1022','[]',0.04,2200,2,0,1.79827401892527365687e+09);
INSERT INTO "requests" VALUES(7,'{"account":"default","channel":"25","name":"dev-talk","guild":"5","guild_name":"My Team"}','{"id":"1","name":"ann"}','1026','[]',0.02,1100,1,0,1.79827401895500898357e+09);
INSERT INTO "requests" VALUES(8,'{"account":"default","channel":"26","name":"dev-talk","guild":"5","guild_name":"My Team"}','{"id":"1","name":"ann"}','1032','[]',0.02,1100,1,0,1.79827401898705244069e+09);
INSERT INTO "requests" VALUES(9,'{"account":"default","channel":"27","name":"dev-talk","guild":"5","guild_name":"My Team"}','{"id":"1","name":"ann"}','1034','[]',0.06,3300,3,0,1.7982740190000813008e+09);
CREATE TABLE run_numbers (channel TEXT PRIMARY KEY, last INTEGER NOT NULL) WITHOUT ROWID;
INSERT INTO "run_numbers" VALUES('20',1);
INSERT INTO "run_numbers" VALUES('21',2);
INSERT INTO "run_numbers" VALUES('22',1);
INSERT INTO "run_numbers" VALUES('23',1);
INSERT INTO "run_numbers" VALUES('24',2);
INSERT INTO "run_numbers" VALUES('25',1);
INSERT INTO "run_numbers" VALUES('26',1);
INSERT INTO "run_numbers" VALUES('27',1);
CREATE TABLE runs (
    seq INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    kind TEXT NOT NULL, request INTEGER NOT NULL,
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    requester_session TEXT NOT NULL, controller_session TEXT NOT NULL,
    agent TEXT NOT NULL, member TEXT NOT NULL, guild TEXT NOT NULL, channel TEXT NOT NULL, asked_in TEXT NOT NULL,
    number INTEGER, parent TEXT, spawn_key TEXT,
    name TEXT NOT NULL COLLATE NOCASE, label TEXT NOT NULL COLLATE NOCASE, task TEXT NOT NULL, card INTEGER,
    status TEXT NOT NULL, awaits TEXT, yielded INTEGER NOT NULL,
    generation INTEGER NOT NULL, resumes INTEGER NOT NULL, steps INTEGER NOT NULL,
    free_steps INTEGER NOT NULL, timeout REAL NOT NULL, elapsed REAL NOT NULL, tool TEXT NOT NULL,
    report_only INTEGER NOT NULL, trusted INTEGER NOT NULL,
    model TEXT NOT NULL, input_tokens INTEGER NOT NULL, output_tokens INTEGER NOT NULL, usd REAL NOT NULL,
    unbilled_tokens INTEGER NOT NULL, unbilled_usd REAL NOT NULL,
    result TEXT NOT NULL, reason TEXT NOT NULL, handed INTEGER NOT NULL, delivered INTEGER NOT NULL,
    created_at REAL NOT NULL, started_at REAL, running_since REAL, ended_at REAL
);
INSERT INTO "runs" VALUES(1,'cfbb3a0e-60de-4a11-a4ff-1ec1fc0a7089','turn',1,'agent:main:discord:channel:20','agent:main:discord:channel:20','agent:main:discord:channel:20','main','6','5','20','20',NULL,NULL,NULL,'','','CARLS-WORDS',NULL,'done',NULL,0,1,0,1,0,0.0,1.21657848358154296875e-02,'',0,0,'p/main',1000,100,0.02,0,0.0,'noted','',0,0,1.79827401882280349734e+09,1.79827401883196544641e+09,NULL,1798274018.84413);
INSERT INTO "runs" VALUES(2,'7af990ba-a39e-44f9-b5bc-dbec7aea334e','turn',2,'agent:main:discord:channel:20','agent:main:discord:channel:20','agent:main:discord:channel:20','main','2','5','20','20',NULL,NULL,NULL,'','','pass it on',NULL,'done',NULL,0,1,0,2,0,0.0,1.98934078216552734375e-02,'',0,0,'p/main',2000,200,0.04,0,0.0,'done','',0,0,1798274018.84663,1.798274018847135067e+09,NULL,1.79827401886702942851e+09);
INSERT INTO "runs" VALUES(3,'446c7edf-ddfc-497d-a9be-13744a514dde','background',2,'agent:coder:subagent:bfd964f9-307d-43b9-890e-a90ea16b3eb9','agent:main:discord:channel:20','agent:main:discord:channel:20','coder','2','5','20','20',1,'7af990ba-a39e-44f9-b5bc-dbec7aea334e','1.0','','','look at CARLS-WORDS',2,'done',NULL,0,1,0,1,0,900.0,2.28786468505859375e-03,'',0,0,'p/coder',1000,100,0.02,0,0.0,'looked','',0,1,1.79827401885804843907e+09,1.79827401886360692981e+09,NULL,1.79827401886589527133e+09);
INSERT INTO "runs" VALUES(4,'c0033413-8c2b-4d74-b859-554733520961','background',3,'agent:coder:subagent:bc974bca-1828-4f62-886e-7f7c1406fdcb','agent:main:discord:channel:21','agent:main:discord:channel:21','coder','2','5','21','21',1,NULL,NULL,'','','organise',5,'killed',NULL,0,1,0,1,0,900.0,1.6628742218017578125e-02,'',0,0,'p/coder',1000,100,0.02,0,0.0,'-# Tools called: sessions_spawn ×1, sessions_yield ×1

⏹️ **#2 reviewer** · killed
about CARLS-ASIDE','Killed by bob.',0,1,1.7982740188738708496e+09,1.79827401887525963782e+09,NULL,1.79827401889418315886e+09);
INSERT INTO "runs" VALUES(5,'5d25ce3e-3897-483c-a9e7-fd5c22ce3201','background',3,'agent:reviewer:subagent:69ee70f2-dca7-4baa-906f-e96eac8eab7a','agent:coder:subagent:bc974bca-1828-4f62-886e-7f7c1406fdcb','agent:coder:subagent:bc974bca-1828-4f62-886e-7f7c1406fdcb','reviewer','2','5','21','21',2,'c0033413-8c2b-4d74-b859-554733520961','1.0','','','job',6,'killed',NULL,0,1,0,0,0,900.0,2.08759307861328125e-03,'',0,0,'p/reviewer',1000,100,0.02,0,0.0,'about CARLS-ASIDE','Its parent, #1, ended: killed.',0,1,1.79827401888659906383e+09,1.79827401889223837845e+09,NULL,1.79827401889432549478e+09);
INSERT INTO "runs" VALUES(6,'730c845e-2252-4430-8091-5c22b43c263b','quick',4,'agent:coder:subagent:1bbcdc8a-7d5d-407f-9c18-60ced3e9010e','agent:main:discord:channel:22','agent:main:discord:channel:22','coder','1','5','22','22',1,NULL,NULL,'','','ask me',8,'waiting','answer',0,1,0,1,0,900.0,3.0095577239990234375e-03,'',0,0,'p/coder',1000,100,0.02,0,0.0,'','',0,0,1.79827401890810728069e+09,1.7982740189087319374e+09,NULL,NULL);
INSERT INTO "runs" VALUES(7,'6fe1c2af-888c-43fc-96fa-253dc98d44db','quick',5,'agent:coder:subagent:ff5d877b-2b30-4ba7-9bdf-3551f7b740c3','agent:main:discord:channel:23','agent:main:discord:channel:23','coder','1','5','23','23',1,NULL,NULL,'','','seek approval',10,'waiting','answer',0,1,0,1,0,900.0,1.01439952850341796875e-02,'',0,0,'p/coder',1000,100,0.02,0,0.0,'','',0,0,1.79827401891327476497e+09,1.79827401891384220126e+09,NULL,NULL);
INSERT INTO "runs" VALUES(8,'9b3f8e4d-dcae-43f2-957a-96c846738838','turn',6,'agent:main:discord:channel:24','agent:main:discord:channel:24','agent:main:discord:channel:24','main','1','5','24','24',NULL,NULL,NULL,'','','gather',NULL,'waiting','children',0,1,0,1,0,0.0,0.0181121826171875,'',0,0,'p/main',1000,100,0.02,0,0.0,'','',0,0,1.79827401892545795441e+09,1.79827401892591619489e+09,NULL,NULL);
INSERT INTO "runs" VALUES(9,'b3901ddb-8186-4e24-805a-950156815fda','background',6,'agent:coder:subagent:f9e00284-5060-45c5-8a20-6fe2fc37c485','agent:main:discord:channel:24','agent:main:discord:channel:24','coder','1','5','24','24',1,'9b3f8e4d-dcae-43f2-957a-96c846738838','1.0','','','first',12,'done',NULL,0,1,0,1,0,900.0,8.2781314849853515625e-03,'',0,0,'p/coder',1000,100,0.02,0,0.0,'FIRST-RESULT','',0,0,1.79827401893659067156e+09,1.798274018944280386e+09,NULL,1.79827401895255875588e+09);
INSERT INTO "runs" VALUES(10,'8a407619-e231-41e5-8edd-3d3dc52548e8','background',6,'agent:reviewer:subagent:35b83a76-2c8e-453f-b658-6d17ceb0cdff','agent:main:discord:channel:24','agent:main:discord:channel:24','reviewer','1','5','24','24',2,'9b3f8e4d-dcae-43f2-957a-96c846738838','1.1','','','SECOND-TASK',12,'running',NULL,0,1,0,0,0,900.0,0.0,'',0,0,'p/reviewer',0,0,0.0,1100,0.02,'','',0,0,1.79827401893873214718e+09,1.79827401894523167605e+09,1.79827401894523167605e+09,NULL);
INSERT INTO "runs" VALUES(11,'d6f0e9da-c63d-43fc-b081-d699cedf4427','quick',7,'agent:coder:subagent:88d8e2ea-18c1-49a9-afd4-fbdd3fdbc85c','agent:main:discord:channel:25','agent:main:discord:channel:25','coder','1','5','25','25',1,NULL,NULL,'','','run it',13,'running',NULL,0,2,0,1,0,900.0,6.0112476348876953125e-03,'exec',0,0,'p/coder',1000,100,0.02,0,0.0,'','',0,0,1.79827401895545291895e+09,1.79827401895610976224e+09,1.79827401896864175799e+09,NULL);
INSERT INTO "runs" VALUES(12,'de06abd3-e493-4da2-a01d-08f7730b4bbb','turn',8,'agent:main:discord:channel:26','agent:main:discord:channel:26','agent:main:discord:channel:26','main','1','5','26','26',NULL,NULL,NULL,'','','delegate',NULL,'running',NULL,0,1,0,1,0,0.0,1.3563632965087890625e-03,'sessions_spawn',0,0,'p/main',1000,100,0.02,0,0.0,'','',0,0,1.79827401898735022549e+09,1.79827401898790597916e+09,1.79827401898926281928e+09,NULL);
INSERT INTO "runs" VALUES(13,'2d9de91c-7405-435a-b87f-43a1c65ba4e9','background',8,'agent:coder:subagent:0ba3a3db-c01c-4c73-8176-79934d3d3108','agent:main:discord:channel:26','agent:main:discord:channel:26','coder','1','5','26','26',1,'de06abd3-e493-4da2-a01d-08f7730b4bbb','1.0','','','ONLY-CHILD',15,'running',NULL,0,1,0,0,0,900.0,0.0,'',0,0,'p/coder',0,0,0.0,1100,0.02,'','',0,0,1.79827401898988366128e+09,1.79827401899046921728e+09,1.79827401899046921728e+09,NULL);
INSERT INTO "runs" VALUES(14,'6ac8abd4-c2e1-4692-8276-0eb505aca2ab','quick',9,'agent:coder:subagent:4bad3139-3135-4dea-85b4-8edfa5aca677','agent:main:discord:channel:27','agent:main:discord:channel:27','coder','1','5','27','27',1,NULL,NULL,'','','draw',16,'done',NULL,0,1,0,3,0,900.0,4.32393550872802734375e-02,'',0,0,'p/coder',3000,300,0.06,0,0.0,'UNSENT-RESULT','',0,1,1.79827401900045442582e+09,1.79827401900108194351e+09,NULL,1.79827401904432177546e+09);
CREATE TABLE seen (key TEXT PRIMARY KEY, at REAL NOT NULL) WITHOUT ROWID;
INSERT INTO "seen" VALUES('1000',1.79827401881488871575e+09);
INSERT INTO "seen" VALUES('1001',1.79827401881536936764e+09);
INSERT INTO "seen" VALUES('1002:default',1.7982740188218832016e+09);
INSERT INTO "seen" VALUES('1004:default',1.79827401884620690338e+09);
INSERT INTO "seen" VALUES('1008',1.79827401887415647512e+09);
INSERT INTO "seen" VALUES('1012',1.79827401889367985724e+09);
INSERT INTO "seen" VALUES('1013',1.79827401890211606028e+09);
INSERT INTO "seen" VALUES('1015',1.79827401890329813954e+09);
INSERT INTO "seen" VALUES('1018',1.79827401891278338425e+09);
INSERT INTO "seen" VALUES('1022:default',1.79827401892513084411e+09);
INSERT INTO "seen" VALUES('1026',1.7982740189548215866e+09);
INSERT INTO "seen" VALUES('1031',1.7982740189683814048e+09);
INSERT INTO "seen" VALUES('1032:default',1.7982740189868505001e+09);
INSERT INTO "seen" VALUES('1034',1.79827401899992704386e+09);
INSERT INTO "seen" VALUES('1039',1.7982740190473263264e+09);
CREATE TABLE servers (
    guild TEXT PRIMARY KEY,
    paused INTEGER NOT NULL, log_channel TEXT, limits TEXT NOT NULL, blocked TEXT NOT NULL, warned_on TEXT NOT NULL
) WITHOUT ROWID;
INSERT INTO "servers" VALUES('5',0,NULL,'{"usd_per_day":3.0}','["9"]','');
CREATE TABLE sessions (
    key TEXT PRIMARY KEY,
    agent TEXT NOT NULL, place TEXT NOT NULL, depth INTEGER NOT NULL, owner TEXT NOT NULL,
    model TEXT, thinking TEXT, mode TEXT NOT NULL, cleanup TEXT NOT NULL,
    sandboxed INTEGER NOT NULL, closed INTEGER NOT NULL, directory TEXT NOT NULL, memo TEXT NOT NULL,
    thread TEXT, confined_to TEXT, awaits_thread INTEGER NOT NULL, bound_at REAL NOT NULL,
    seen_until TEXT NOT NULL, window_start INTEGER NOT NULL, summary TEXT NOT NULL, touched_at REAL NOT NULL
);
INSERT INTO "sessions" VALUES('agent:main:discord:channel:20','main','{"account":"default","channel":"20","name":"dev-talk","guild":"5","guild_name":"My Team"}',0,'',NULL,NULL,'session','keep',0,0,'0661f109-a57d-4ba0-bdd4-1e7e843f576c','{}',NULL,NULL,0,0.0,'1004',0,'',1.79827401886715054508e+09);
INSERT INTO "sessions" VALUES('agent:coder:subagent:bfd964f9-307d-43b9-890e-a90ea16b3eb9','coder','{"account":"default","channel":"20","name":"dev-talk","guild":"5","guild_name":"My Team"}',1,'2','{"primary":"p/coder"}',NULL,'run','keep',0,0,'31397d77-7fde-40a1-a4a4-9263dc217f1b','{}',NULL,NULL,0,0.0,'',0,'',1.79827401886613917354e+09);
INSERT INTO "sessions" VALUES('agent:main:discord:channel:21','main','{"account":"default","channel":"21","name":"dev-talk","guild":"5","guild_name":"My Team"}',0,'',NULL,NULL,'session','keep',0,0,'1af2db63-8a6a-4edd-bd96-92e657195ff6','{}',NULL,NULL,0,0.0,'',0,'',1.79827401887355947489e+09);
INSERT INTO "sessions" VALUES('agent:coder:subagent:bc974bca-1828-4f62-886e-7f7c1406fdcb','coder','{"account":"default","channel":"21","name":"dev-talk","guild":"5","guild_name":"My Team"}',1,'2','{"primary":"p/coder"}',NULL,'run','keep',0,1,'a33057e0-5694-4cf5-be0a-0fb67d7373b7','{}',NULL,NULL,0,0.0,'',0,'',1.79827401889516520503e+09);
INSERT INTO "sessions" VALUES('agent:reviewer:subagent:69ee70f2-dca7-4baa-906f-e96eac8eab7a','reviewer','{"account":"default","channel":"21","name":"dev-talk","guild":"5","guild_name":"My Team"}',2,'2','{"primary":"p/reviewer"}',NULL,'run','keep',0,1,'ae4df8c1-9325-428d-98d7-2dde2c2ae4e2','{}',NULL,NULL,0,0.0,'',0,'',1.798274018894853115e+09);
INSERT INTO "sessions" VALUES('agent:main:discord:channel:22','main','{"account":"default","channel":"22","name":"dev-talk","guild":"5","guild_name":"My Team"}',0,'',NULL,NULL,'session','keep',0,0,'c54e21e7-891a-4ee9-9446-1e78ba6d0c5a','{}',NULL,NULL,0,0.0,'',0,'',1.79827401890777850146e+09);
INSERT INTO "sessions" VALUES('agent:coder:subagent:1bbcdc8a-7d5d-407f-9c18-60ced3e9010e','coder','{"account":"default","channel":"22","name":"dev-talk","guild":"5","guild_name":"My Team"}',1,'1','{"primary":"p/coder"}',NULL,'run','keep',0,0,'9dfcf485-db88-419a-98e0-ae47ef620959','{}',NULL,NULL,0,0.0,'',0,'',1.79827401890792703629e+09);
INSERT INTO "sessions" VALUES('agent:main:discord:channel:23','main','{"account":"default","channel":"23","name":"dev-talk","guild":"5","guild_name":"My Team"}',0,'',NULL,NULL,'session','keep',0,0,'098feda6-3858-4379-8af6-af3d45de6f03','{}',NULL,NULL,0,0.0,'',0,'',1.79827401891302371024e+09);
INSERT INTO "sessions" VALUES('agent:coder:subagent:ff5d877b-2b30-4ba7-9bdf-3551f7b740c3','coder','{"account":"default","channel":"23","name":"dev-talk","guild":"5","guild_name":"My Team"}',1,'1','{"primary":"p/coder"}',NULL,'run','keep',0,0,'6ead08ae-f1e8-4f90-a04c-aab2f0a8f355','{}',NULL,NULL,0,0.0,'',0,'',1.79827401891310930249e+09);
INSERT INTO "sessions" VALUES('agent:main:discord:channel:24','main','{"account":"default","channel":"24","name":"dev-talk","guild":"5","guild_name":"My Team"}',0,'',NULL,NULL,'session','keep',0,0,'540df030-4e0e-41db-bd45-b87b637361f1','{}',NULL,NULL,0,0.0,'1022',0,'',1.7982740189253764153e+09);
INSERT INTO "sessions" VALUES('agent:coder:subagent:f9e00284-5060-45c5-8a20-6fe2fc37c485','coder','{"account":"default","channel":"24","name":"dev-talk","guild":"5","guild_name":"My Team"}',1,'1','{"primary":"p/coder"}',NULL,'run','keep',0,0,'2527c928-bcea-46dd-a12c-9b1539b5967e','{}',NULL,NULL,0,0.0,'',0,'',1.79827401895274591441e+09);
INSERT INTO "sessions" VALUES('agent:reviewer:subagent:35b83a76-2c8e-453f-b658-6d17ceb0cdff','reviewer','{"account":"default","channel":"24","name":"dev-talk","guild":"5","guild_name":"My Team"}',1,'1','{"primary":"p/reviewer"}',NULL,'run','keep',0,0,'2016ed97-7c0c-4f07-9970-0e6d04cd826e','{}',NULL,NULL,0,0.0,'',0,'',1.7982740189385156631e+09);
INSERT INTO "sessions" VALUES('agent:main:discord:channel:25','main','{"account":"default","channel":"25","name":"dev-talk","guild":"5","guild_name":"My Team"}',0,'',NULL,NULL,'session','keep',0,0,'69d50258-738e-4b85-9cf5-d08fd280cef4','{}',NULL,NULL,0,0.0,'',0,'',1.79827401895512723924e+09);
INSERT INTO "sessions" VALUES('agent:coder:subagent:88d8e2ea-18c1-49a9-afd4-fbdd3fdbc85c','coder','{"account":"default","channel":"25","name":"dev-talk","guild":"5","guild_name":"My Team"}',1,'1','{"primary":"p/coder"}',NULL,'run','keep',0,0,'618bd5ea-40e4-47f0-8c8c-e2d9f0d9856e','{}',NULL,NULL,0,0.0,'',0,'',1.79827401895524525638e+09);
INSERT INTO "sessions" VALUES('agent:main:discord:channel:26','main','{"account":"default","channel":"26","name":"dev-talk","guild":"5","guild_name":"My Team"}',0,'',NULL,NULL,'session','keep',0,0,'b771d0b9-288f-4967-aa50-0e80e3b4cd06','{}',NULL,NULL,0,0.0,'1032',0,'',1.79827401898722219466e+09);
INSERT INTO "sessions" VALUES('agent:coder:subagent:0ba3a3db-c01c-4c73-8176-79934d3d3108','coder','{"account":"default","channel":"26","name":"dev-talk","guild":"5","guild_name":"My Team"}',1,'1','{"primary":"p/coder"}',NULL,'run','keep',0,0,'e634ce0c-9777-46f3-9c61-ac62b158071a','{}',NULL,NULL,0,0.0,'',0,'',1.79827401898968815803e+09);
INSERT INTO "sessions" VALUES('agent:main:discord:channel:27','main','{"account":"default","channel":"27","name":"dev-talk","guild":"5","guild_name":"My Team"}',0,'',NULL,NULL,'session','keep',0,0,'f791189f-caeb-4141-9708-630c8db0e514','{}',NULL,NULL,0,0.0,'',0,'',1.79827401900019598008e+09);
INSERT INTO "sessions" VALUES('agent:coder:subagent:4bad3139-3135-4dea-85b4-8edfa5aca677','coder','{"account":"default","channel":"27","name":"dev-talk","guild":"5","guild_name":"My Team"}',1,'1','{"primary":"p/coder"}',NULL,'run','keep',0,0,'521378f2-21c2-40c2-ab14-851a83b99f6d','{}',NULL,NULL,0,0.0,'',0,'',1.79827401904456257815e+09);
CREATE TABLE spend (
    day TEXT NOT NULL, guild TEXT NOT NULL, member TEXT NOT NULL, agent TEXT NOT NULL,
    usd REAL NOT NULL, tokens INTEGER NOT NULL, calls INTEGER NOT NULL,
    PRIMARY KEY (day, guild, member, agent)
) WITHOUT ROWID;
INSERT INTO "spend" VALUES('2026-12-26','5','1','coder',0.14,7700,7);
INSERT INTO "spend" VALUES('2026-12-26','5','1','main',0.04,2200,2);
INSERT INTO "spend" VALUES('2026-12-26','5','2','coder',0.04,2200,2);
INSERT INTO "spend" VALUES('2026-12-26','5','2','main',0.04,2200,2);
INSERT INTO "spend" VALUES('2026-12-26','5','2','reviewer',0.02,1100,1);
INSERT INTO "spend" VALUES('2026-12-26','5','6','main',0.02,1100,1);
CREATE TABLE steps (
    run TEXT PRIMARY KEY REFERENCES runs (id) ON DELETE CASCADE,
    reply TEXT NOT NULL, results TEXT NOT NULL, in_flight INTEGER NOT NULL
);
INSERT INTO "steps" VALUES('730c845e-2252-4430-8091-5c22b43c263b','{"role":"assistant","calls":[{"id":"call1016","name":"ask_user","arguments":"{\"question\": \"Which colour?\", \"choices\": [\"red\", \"blue\"]}"}]}','[]',0);
INSERT INTO "steps" VALUES('6fe1c2af-888c-43fc-96fa-253dc98d44db','{"role":"assistant","calls":[{"id":"call1019","name":"agents_list","arguments":"{}"},{"id":"call1020","name":"exec","arguments":"{\"command\": \"echo APPROVED-OUTPUT\"}"}]}','["[{\"id\": \"main\", \"name\": \"main\", \"description\": \"\", \"model\": \"p/main\"}, {\"id\": \"coder\", \"name\": \"coder\", \"description\": \"\", \"model\": \"p/coder\"}, {\"id\": \"reviewer\", \"name\": \"reviewer\", \"description\": \"\", \"model\": \"p/reviewer\"}]"]',0);
INSERT INTO "steps" VALUES('d6f0e9da-c63d-43fc-b081-d699cedf4427','{"role":"assistant","calls":[{"id":"call1027","name":"agents_list","arguments":"{}"},{"id":"call1028","name":"exec","arguments":"{\"command\": \"sleep 60\"}"},{"id":"call1029","name":"write","arguments":"{\"path\": \"after.txt\", \"content\": \"x\"}"}]}','["[{\"id\": \"main\", \"name\": \"main\", \"description\": \"\", \"model\": \"p/main\"}, {\"id\": \"coder\", \"name\": \"coder\", \"description\": \"\", \"model\": \"p/coder\"}, {\"id\": \"reviewer\", \"name\": \"reviewer\", \"description\": \"\", \"model\": \"p/reviewer\"}]"]',1);
INSERT INTO "steps" VALUES('de06abd3-e493-4da2-a01d-08f7730b4bbb','{"role":"assistant","calls":[{"id":"call1033","name":"sessions_spawn","arguments":"{\"task\": \"ONLY-CHILD\", \"agentId\": \"coder\"}"}]}','[]',0);
CREATE TABLE transcript (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    run TEXT, message TEXT NOT NULL, created_at REAL NOT NULL
);
INSERT INTO "transcript" VALUES(1,'agent:main:discord:channel:20','cfbb3a0e-60de-4a11-a4ff-1ec1fc0a7089','{"role":"user","text":"[2026-12-26 08:33 UTC] carl: CARLS-WORDS"}',1.79827401883288049699e+09);
INSERT INTO "transcript" VALUES(2,'agent:main:discord:channel:20','cfbb3a0e-60de-4a11-a4ff-1ec1fc0a7089','{"role":"assistant","text":"noted"}',1.79827401884374046326e+09);
INSERT INTO "transcript" VALUES(3,'agent:main:discord:channel:20','7af990ba-a39e-44f9-b5bc-dbec7aea334e','{"role":"user","text":"[2026-12-26 08:33 UTC] bob: pass it on"}',1.79827401885570287709e+09);
INSERT INTO "transcript" VALUES(4,'agent:main:discord:channel:20','7af990ba-a39e-44f9-b5bc-dbec7aea334e','{"role":"assistant","calls":[{"id":"call1005","name":"sessions_spawn","arguments":"{\"task\": \"look at CARLS-WORDS\", \"agentId\": \"coder\"}"}]}',1.79827401885889196398e+09);
INSERT INTO "transcript" VALUES(5,'agent:main:discord:channel:20','7af990ba-a39e-44f9-b5bc-dbec7aea334e','{"role":"tool","text":"{\"status\": \"accepted\", \"runId\": \"446c7edf-ddfc-497d-a9be-13744a514dde\", \"childSessionKey\": \"agent:coder:subagent:bfd964f9-307d-43b9-890e-a90ea16b3eb9\", \"number\": 1}","call_id":"call1005"}',1.79827401885889196398e+09);
INSERT INTO "transcript" VALUES(6,'agent:coder:subagent:bfd964f9-307d-43b9-890e-a90ea16b3eb9','446c7edf-ddfc-497d-a9be-13744a514dde','{"role":"user","text":"look at CARLS-WORDS\n\n<crew:asked_by>\nbob\n</crew:asked_by>"}',1.7982740188640468121e+09);
INSERT INTO "transcript" VALUES(7,'agent:coder:subagent:bfd964f9-307d-43b9-890e-a90ea16b3eb9','446c7edf-ddfc-497d-a9be-13744a514dde','{"role":"assistant","text":"looked"}',1.79827401886577653879e+09);
INSERT INTO "transcript" VALUES(8,'agent:main:discord:channel:20','7af990ba-a39e-44f9-b5bc-dbec7aea334e','{"role":"assistant","text":"done"}',1.79827401886697745315e+09);
INSERT INTO "transcript" VALUES(9,'agent:coder:subagent:bc974bca-1828-4f62-886e-7f7c1406fdcb','c0033413-8c2b-4d74-b859-554733520961','{"role":"user","text":"organise\n\n<crew:asked_by>\nbob\n</crew:asked_by>"}',1.79827401887797427176e+09);
INSERT INTO "transcript" VALUES(10,'agent:coder:subagent:bc974bca-1828-4f62-886e-7f7c1406fdcb','c0033413-8c2b-4d74-b859-554733520961','{"role":"assistant","calls":[{"id":"call1010","name":"sessions_spawn","arguments":"{\"task\": \"job\", \"agentId\": \"reviewer\"}"},{"id":"call1011","name":"sessions_yield","arguments":"{}"}]}',1.79827401889168262479e+09);
INSERT INTO "transcript" VALUES(11,'agent:coder:subagent:bc974bca-1828-4f62-886e-7f7c1406fdcb','c0033413-8c2b-4d74-b859-554733520961','{"role":"tool","text":"{\"status\": \"accepted\", \"runId\": \"5d25ce3e-3897-483c-a9e7-fd5c22ce3201\", \"childSessionKey\": \"agent:reviewer:subagent:69ee70f2-dca7-4baa-906f-e96eac8eab7a\", \"number\": 2}","call_id":"call1010"}',1.79827401889168262479e+09);
INSERT INTO "transcript" VALUES(12,'agent:coder:subagent:bc974bca-1828-4f62-886e-7f7c1406fdcb','c0033413-8c2b-4d74-b859-554733520961','{"role":"tool","text":"{\"status\": \"yielded\"}","call_id":"call1011"}',1.79827401889168262479e+09);
INSERT INTO "transcript" VALUES(13,'agent:reviewer:subagent:69ee70f2-dca7-4baa-906f-e96eac8eab7a','5d25ce3e-3897-483c-a9e7-fd5c22ce3201','{"role":"user","text":"job\n\n<crew:asked_by>\nbob\n</crew:asked_by>"}',1.7982740188926186562e+09);
INSERT INTO "transcript" VALUES(14,'agent:coder:subagent:1bbcdc8a-7d5d-407f-9c18-60ced3e9010e','730c845e-2252-4430-8091-5c22b43c263b','{"role":"user","text":"ask me\n\n<crew:asked_by>\nann\n</crew:asked_by>"}',1.79827401890911626816e+09);
INSERT INTO "transcript" VALUES(15,'agent:coder:subagent:ff5d877b-2b30-4ba7-9bdf-3551f7b740c3','6fe1c2af-888c-43fc-96fa-253dc98d44db','{"role":"user","text":"seek approval\n\n<crew:asked_by>\nann\n</crew:asked_by>"}',1.79827401891419100766e+09);
INSERT INTO "transcript" VALUES(16,'agent:main:discord:channel:24','9b3f8e4d-dcae-43f2-957a-96c846738838','{"role":"user","text":"[2026-12-26 08:33 UTC] ann: gather"}',1.79827401892630052565e+09);
INSERT INTO "transcript" VALUES(17,'agent:main:discord:channel:24','9b3f8e4d-dcae-43f2-957a-96c846738838','{"role":"assistant","calls":[{"id":"call1023","name":"sessions_spawn","arguments":"{\"task\": \"first\", \"agentId\": \"coder\"}"},{"id":"call1024","name":"sessions_spawn","arguments":"{\"task\": \"SECOND-TASK\", \"agentId\": \"reviewer\"}"},{"id":"call1025","name":"sessions_yield","arguments":"{}"}]}',1.79827401894384074215e+09);
INSERT INTO "transcript" VALUES(18,'agent:main:discord:channel:24','9b3f8e4d-dcae-43f2-957a-96c846738838','{"role":"tool","text":"{\"status\": \"accepted\", \"runId\": \"b3901ddb-8186-4e24-805a-950156815fda\", \"childSessionKey\": \"agent:coder:subagent:f9e00284-5060-45c5-8a20-6fe2fc37c485\", \"number\": 1}","call_id":"call1023"}',1.79827401894384074215e+09);
INSERT INTO "transcript" VALUES(19,'agent:main:discord:channel:24','9b3f8e4d-dcae-43f2-957a-96c846738838','{"role":"tool","text":"{\"status\": \"accepted\", \"runId\": \"8a407619-e231-41e5-8edd-3d3dc52548e8\", \"childSessionKey\": \"agent:reviewer:subagent:35b83a76-2c8e-453f-b658-6d17ceb0cdff\", \"number\": 2}","call_id":"call1024"}',1.79827401894384074215e+09);
INSERT INTO "transcript" VALUES(20,'agent:main:discord:channel:24','9b3f8e4d-dcae-43f2-957a-96c846738838','{"role":"tool","text":"{\"status\": \"yielded\"}","call_id":"call1025"}',1.79827401894384074215e+09);
INSERT INTO "transcript" VALUES(21,'agent:coder:subagent:f9e00284-5060-45c5-8a20-6fe2fc37c485','b3901ddb-8186-4e24-805a-950156815fda','{"role":"user","text":"first\n\n<crew:asked_by>\nann\n</crew:asked_by>"}',1.79827401894463729855e+09);
INSERT INTO "transcript" VALUES(22,'agent:reviewer:subagent:35b83a76-2c8e-453f-b658-6d17ceb0cdff','8a407619-e231-41e5-8edd-3d3dc52548e8','{"role":"user","text":"SECOND-TASK\n\n<crew:asked_by>\nann\n</crew:asked_by>"}',1.79827401894556117064e+09);
INSERT INTO "transcript" VALUES(23,'agent:coder:subagent:f9e00284-5060-45c5-8a20-6fe2fc37c485','b3901ddb-8186-4e24-805a-950156815fda','{"role":"assistant","text":"FIRST-RESULT"}',1.79827401895247626301e+09);
INSERT INTO "transcript" VALUES(24,'agent:coder:subagent:88d8e2ea-18c1-49a9-afd4-fbdd3fdbc85c','d6f0e9da-c63d-43fc-b081-d699cedf4427','{"role":"user","text":"run it\n\n<crew:asked_by>\nann\n</crew:asked_by>"}',1.79827401895646381375e+09);
INSERT INTO "transcript" VALUES(25,'agent:main:discord:channel:26','de06abd3-e493-4da2-a01d-08f7730b4bbb','{"role":"user","text":"[2026-12-26 08:33 UTC] ann: delegate"}',1.79827401898832583428e+09);
INSERT INTO "transcript" VALUES(26,'agent:coder:subagent:0ba3a3db-c01c-4c73-8176-79934d3d3108','2d9de91c-7405-435a-b87f-43a1c65ba4e9','{"role":"user","text":"ONLY-CHILD\n\n<crew:asked_by>\nann\n</crew:asked_by>"}',1.79827401899101567265e+09);
INSERT INTO "transcript" VALUES(27,'agent:coder:subagent:4bad3139-3135-4dea-85b4-8edfa5aca677','6ac8abd4-c2e1-4692-8276-0eb505aca2ab','{"role":"user","text":"draw\n\n<crew:asked_by>\nann\n</crew:asked_by>"}',1.79827401900144696238e+09);
INSERT INTO "transcript" VALUES(28,'agent:coder:subagent:4bad3139-3135-4dea-85b4-8edfa5aca677','6ac8abd4-c2e1-4692-8276-0eb505aca2ab','{"role":"assistant","calls":[{"id":"call1035","name":"write","arguments":"{\"path\": \"small.txt\", \"content\": \"SMALL\"}"},{"id":"call1036","name":"write","arguments":"{\"path\": \"seed.txt\", \"content\": \"x\"}"}]}',1.79827401901237273213e+09);
INSERT INTO "transcript" VALUES(29,'agent:coder:subagent:4bad3139-3135-4dea-85b4-8edfa5aca677','6ac8abd4-c2e1-4692-8276-0eb505aca2ab','{"role":"tool","text":"Wrote 5 bytes to small.txt.","call_id":"call1035"}',1.79827401901237273213e+09);
INSERT INTO "transcript" VALUES(30,'agent:coder:subagent:4bad3139-3135-4dea-85b4-8edfa5aca677','6ac8abd4-c2e1-4692-8276-0eb505aca2ab','{"role":"tool","text":"Wrote 1 bytes to seed.txt.","call_id":"call1036"}',1.79827401901237273213e+09);
INSERT INTO "transcript" VALUES(31,'agent:coder:subagent:4bad3139-3135-4dea-85b4-8edfa5aca677','6ac8abd4-c2e1-4692-8276-0eb505aca2ab','{"role":"assistant","calls":[{"id":"call1037","name":"attach","arguments":"{\"path\": \"small.txt\"}"},{"id":"call1038","name":"attach","arguments":"{\"path\": \"big.txt\"}"}]}',1.79827401903093218806e+09);
INSERT INTO "transcript" VALUES(32,'agent:coder:subagent:4bad3139-3135-4dea-85b4-8edfa5aca677','6ac8abd4-c2e1-4692-8276-0eb505aca2ab','{"role":"tool","text":"small.txt (5 bytes) will be sent with your reply.","call_id":"call1037"}',1.79827401903093218806e+09);
INSERT INTO "transcript" VALUES(33,'agent:coder:subagent:4bad3139-3135-4dea-85b4-8edfa5aca677','6ac8abd4-c2e1-4692-8276-0eb505aca2ab','{"role":"tool","text":"big.txt (100000 bytes) will be sent with your reply.","call_id":"call1038"}',1.79827401903093218806e+09);
INSERT INTO "transcript" VALUES(34,'agent:coder:subagent:4bad3139-3135-4dea-85b4-8edfa5aca677','6ac8abd4-c2e1-4692-8276-0eb505aca2ab','{"role":"assistant","text":"UNSENT-RESULT"}',1.79827401904421043396e+09);
CREATE TABLE trash (directory TEXT PRIMARY KEY, memo TEXT NOT NULL) WITHOUT ROWID;
CREATE INDEX requests_by_message ON requests (message) WHERE message IS NOT NULL;
CREATE UNIQUE INDEX sessions_by_thread ON sessions (thread) WHERE thread IS NOT NULL;
CREATE INDEX sessions_by_age ON sessions (touched_at);
CREATE INDEX transcript_by_session ON transcript (session);
CREATE INDEX inbox_by_session ON inbox (session, run);
CREATE INDEX runs_by_session ON runs (session);
CREATE INDEX runs_by_request ON runs (request);
CREATE INDEX runs_by_parent ON runs (parent) WHERE parent IS NOT NULL;
CREATE INDEX runs_by_card ON runs (card) WHERE card IS NOT NULL;
CREATE UNIQUE INDEX runs_by_number ON runs (channel, number) WHERE number IS NOT NULL;
CREATE INDEX runs_by_guild ON runs (guild) WHERE number IS NOT NULL;
CREATE INDEX runs_by_name ON runs (name) WHERE name != '';
CREATE INDEX runs_by_label ON runs (label) WHERE label != '';
CREATE INDEX unbilled_runs ON runs (unbilled_tokens) WHERE unbilled_tokens > 0;
CREATE INDEX live_runs_by_session ON runs (session) WHERE ended_at IS NULL;
CREATE INDEX live_runs_by_channel ON runs (channel) WHERE ended_at IS NULL;
CREATE INDEX live_runs_by_member ON runs (member, requester_session) WHERE ended_at IS NULL;
CREATE INDEX live_runs_by_guild ON runs (guild, status) WHERE ended_at IS NULL;
CREATE INDEX open_questions ON questions (expires_at) WHERE NOT closed;
CREATE INDEX owed_posts ON posts (account, channel, priority) WHERE due IS NOT NULL;
CREATE INDEX posts_by_message ON posts (message) WHERE message IS NOT NULL;
CREATE INDEX posts_by_session ON posts (session) WHERE session IS NOT NULL;
CREATE INDEX drafts ON posts (run) WHERE purpose = 'draft';
CREATE INDEX files_by_session ON files (session, run);
CREATE INDEX spend_by_member ON spend (day, member);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('requests',9);
INSERT INTO "sqlite_sequence" VALUES('inbox',18);
INSERT INTO "sqlite_sequence" VALUES('transcript',34);
INSERT INTO "sqlite_sequence" VALUES('posts',18);
INSERT INTO "sqlite_sequence" VALUES('questions',3);
INSERT INTO "sqlite_sequence" VALUES('files',2);
COMMIT;
PRAGMA user_version = 1;
