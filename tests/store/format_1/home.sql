BEGIN TRANSACTION;
CREATE TABLE cursors (
    account TEXT NOT NULL, channel TEXT NOT NULL, direct INTEGER NOT NULL, message INTEGER NOT NULL, at REAL NOT NULL,
    PRIMARY KEY (account, channel)
) WITHOUT ROWID;
INSERT INTO "cursors" VALUES('default','10',0,10000,1.79827279080548381806e+09);
INSERT INTO "cursors" VALUES('default','20',0,10004,1.79827279081296229363e+09);
INSERT INTO "cursors" VALUES('default','21',0,10008,1.7982727908335926532e+09);
INSERT INTO "cursors" VALUES('default','22',0,10015,1.79827279083483266824e+09);
INSERT INTO "cursors" VALUES('default','23',0,10018,1.79827279083908987047e+09);
INSERT INTO "cursors" VALUES('default','24',0,10022,1.79827279084349131582e+09);
INSERT INTO "cursors" VALUES('default','25',0,10026,1798272790.85695);
INSERT INTO "cursors" VALUES('default','26',0,10032,1.79827279086093115806e+09);
INSERT INTO "cursors" VALUES('default','27',0,10039,1.79827279087638473506e+09);
CREATE TABLE files (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    session TEXT, run TEXT, name TEXT NOT NULL, created_at REAL NOT NULL, data BLOB NOT NULL
);
INSERT INTO "files" VALUES(1,'agent:coder:subagent:c8d90bc4-c8b4-4477-88f4-0d392dec582a','d3cbbd4c-d208-4d72-aa16-8fa9705db40f','small.txt',1.79827279087197470664e+09,X'534D414C4C');
INSERT INTO "files" VALUES(2,'agent:coder:subagent:c8d90bc4-c8b4-4477-88f4-0d392dec582a','d3cbbd4c-d208-4d72-aa16-8fa9705db40f','big.txt',1.79827279087267541887e+09,CAST(printf('%.*c', 100000, 'x') AS BLOB));
CREATE TABLE forgotten (
    member TEXT NOT NULL, guild TEXT NOT NULL, at REAL NOT NULL,
    PRIMARY KEY (member, guild)
) WITHOUT ROWID;
CREATE TABLE heartbeat (at REAL NOT NULL);
INSERT INTO "heartbeat" VALUES(1.79827279080357146263e+09);
CREATE TABLE inbox (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    run TEXT, text TEXT NOT NULL, attachments TEXT NOT NULL, message TEXT NOT NULL, previous TEXT NOT NULL
);
INSERT INTO "inbox" VALUES(4,'agent:main:discord:channel:20',NULL,'<crew:outcome run="#1" agent="coder" status="done" task="look at CARLS-WORDS">
looked
</crew:outcome>','[]','','');
INSERT INTO "inbox" VALUES(7,'agent:reviewer:subagent:fe7ffb5e-c470-4ed8-ac11-78964e505763',NULL,'[2026-12-26 08:13 UTC] carl: CARLS-ASIDE','[]','','');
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
INSERT INTO "participants" VALUES('agent:coder:subagent:0f772e33-9d4a-4dee-b7f7-5a0669035845','1');
INSERT INTO "participants" VALUES('agent:coder:subagent:643465ff-6e8d-4ff7-aa29-90ed52ad4378','1');
INSERT INTO "participants" VALUES('agent:coder:subagent:829550af-9c69-4eca-a1c0-d54f9a0ad5b6','1');
INSERT INTO "participants" VALUES('agent:coder:subagent:8668b614-70b5-4e00-a061-602f014e3767','2');
INSERT INTO "participants" VALUES('agent:coder:subagent:b80037a4-f7c7-4a96-9573-a5622e71b967','1');
INSERT INTO "participants" VALUES('agent:coder:subagent:c71d2979-16d3-4c07-84d6-340d84956f75','2');
INSERT INTO "participants" VALUES('agent:coder:subagent:c8d90bc4-c8b4-4477-88f4-0d392dec582a','1');
INSERT INTO "participants" VALUES('agent:coder:subagent:c92f151f-a681-4351-8a2c-b7c412c70231','1');
INSERT INTO "participants" VALUES('agent:main:discord:channel:20','2');
INSERT INTO "participants" VALUES('agent:main:discord:channel:20','6');
INSERT INTO "participants" VALUES('agent:main:discord:channel:21','2');
INSERT INTO "participants" VALUES('agent:main:discord:channel:22','1');
INSERT INTO "participants" VALUES('agent:main:discord:channel:23','1');
INSERT INTO "participants" VALUES('agent:main:discord:channel:24','1');
INSERT INTO "participants" VALUES('agent:main:discord:channel:25','1');
INSERT INTO "participants" VALUES('agent:main:discord:channel:26','1');
INSERT INTO "participants" VALUES('agent:main:discord:channel:27','1');
INSERT INTO "participants" VALUES('agent:reviewer:subagent:a61acaf4-171d-4ff4-b39f-65a7e043d748','1');
INSERT INTO "participants" VALUES('agent:reviewer:subagent:fe7ffb5e-c470-4ed8-ac11-78964e505763','2');
INSERT INTO "participants" VALUES('agent:reviewer:subagent:fe7ffb5e-c470-4ed8-ac11-78964e505763','6');
CREATE TABLE posts (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    purpose TEXT NOT NULL, priority INTEGER NOT NULL,
    account TEXT NOT NULL, channel TEXT NOT NULL, fallbacks TEXT NOT NULL, post TEXT NOT NULL, opens TEXT,
    session TEXT, run TEXT, due REAL, revision INTEGER NOT NULL, tried TEXT, tried_at REAL NOT NULL,
    message TEXT, by_webhook INTEGER NOT NULL, sent_at REAL NOT NULL, created_at REAL NOT NULL
);
INSERT INTO "posts" VALUES(1,'notice',3,'default','20','["dm:6"]','{"text":"noted","reply_to":"10002"}',NULL,'agent:main:discord:channel:20','dfd36cef-cb14-41fa-a7a9-c061d95c1e3a',NULL,1,NULL,1798272790.8124,'10003',0,1.79827279081260037424e+09,1.79827279081176161766e+09);
INSERT INTO "posts" VALUES(2,'card',2,'default','20','[]','{"text":""}',NULL,NULL,NULL,NULL,1,NULL,0.0,NULL,0,0.0,1.79827279081664347646e+09);
INSERT INTO "posts" VALUES(3,'notice',3,'default','20','["dm:2"]','{"text":"done","reply_to":"10004"}',NULL,'agent:main:discord:channel:20','8e1bbea6-b84d-44ed-b2fa-3ee0b647e332',NULL,1,NULL,1.79827279082256913183e+09,'10006',0,1.79827279082267189021e+09,1.79827279082156348227e+09);
INSERT INTO "posts" VALUES(4,'result',3,'default','20','["dm:2"]','{"text":"✅ **#1 coder** · done <@2>\n-# 0s · 1.1k tokens · $0.02 · look at CARLS-WORDS\nlooked","ping":"2"}',NULL,'agent:coder:subagent:c71d2979-16d3-4c07-84d6-340d84956f75','46e5097c-206e-4eeb-8f78-01ef9217a828',NULL,1,NULL,1.79827279082282280925e+09,'10007',0,1.79827279082292938229e+09,1.79827279082179689408e+09);
INSERT INTO "posts" VALUES(5,'card',3,'default','21','[]','{"text":"▶️ **#1 coder** · running\norganise\n-# `p/coder` · asked <t:1798272790:R>","buttons":[[{"label":"Kill","verb":"kill","target":"ccd7c6b8-3df5-46f1-972f-5fa0cd4fca56","style":"danger"},{"label":"Steer","verb":"steer","target":"ccd7c6b8-3df5-46f1-972f-5fa0cd4fca56"},{"label":"Log","verb":"log","target":"ccd7c6b8-3df5-46f1-972f-5fa0cd4fca56"}]]}',NULL,NULL,NULL,1.79827279103189682958e+09,9,NULL,1.798272790824757576e+09,'10009',0,1.79827279082496595385e+09,1.7982727908238873482e+09);
INSERT INTO "posts" VALUES(6,'card',2,'default','21','[]','{"text":""}',NULL,NULL,NULL,NULL,2,NULL,0.0,NULL,0,0.0,1.79827279082812452317e+09);
INSERT INTO "posts" VALUES(7,'result',3,'default','21','["dm:2"]','{"text":"⏹️ **#1 coder** · killed <@2> · 2 runs with its descendants\n-# 0s · 1.1k tokens · $0.02 · organise\nKilled by bob.\n**Work so far**\n-# Tools called: sessions_spawn ×1, sessions_yield ×1\n\n⏹️ **#2 reviewer** · killed\nabout CARLS-ASIDE","buttons":[[{"label":"Continue","verb":"retry","target":"ccd7c6b8-3df5-46f1-972f-5fa0cd4fca56"}]]}',NULL,'agent:coder:subagent:8668b614-70b5-4e00-a061-602f014e3767','ccd7c6b8-3df5-46f1-972f-5fa0cd4fca56',NULL,1,NULL,1.79827279083410215376e+09,'10014',0,1.79827279083423399925e+09,1.79827279083312082286e+09);
INSERT INTO "posts" VALUES(8,'card',2,'default','22','[]','{"text":""}',NULL,NULL,NULL,1.79827279283543777464e+09,0,NULL,0.0,NULL,0,0.0,1.79827279083543634411e+09);
INSERT INTO "posts" VALUES(9,'question',3,'default','22','["dm:1"]','{"text":"❓ **#1 coder** asks <@1>\nWhich colour?","buttons":[[{"label":"red","verb":"choose","target":"1","text":"0"},{"label":"blue","verb":"choose","target":"1","text":"1"},{"label":"Other…","verb":"answer","target":"1"}]],"ping":"1"}',NULL,'agent:coder:subagent:829550af-9c69-4eca-a1c0-d54f9a0ad5b6','1d7058af-1644-468e-96e3-afd906182fec',NULL,1,NULL,1.7982727908387248516e+09,'10017',0,1.79827279083883500099e+09,1.79827279083821821217e+09);
INSERT INTO "posts" VALUES(10,'card',2,'default','23','[]','{"text":""}',NULL,NULL,NULL,1.79827279283970141408e+09,0,NULL,0.0,NULL,0,0.0,1.79827279083970022199e+09);
INSERT INTO "posts" VALUES(11,'question',3,'default','23','["dm:1"]','{"text":"🔐 **#1 coder**, for <@1>, wants to do this outside the sandbox:\n```\necho APPROVED-OUTPUT\n```","buttons":[[{"label":"Approve","verb":"approve","target":"2","text":"once","style":"good"},{"label":"Allow for this run","verb":"approve","target":"2","text":"run"},{"label":"Deny","verb":"approve","target":"2","text":"deny","style":"danger"}]]}',NULL,'agent:coder:subagent:0f772e33-9d4a-4dee-b7f7-5a0669035845','605ef8b9-6a3e-4536-a41a-cb84d71885a1',NULL,1,NULL,1.79827279084309244157e+09,'10021',0,1.79827279084320616718e+09,1.79827279084258508687e+09);
INSERT INTO "posts" VALUES(12,'card',2,'default','24','[]','{"text":""}',NULL,NULL,NULL,1.79827279284638309481e+09,0,NULL,0.0,NULL,0,0.0,1.79827279084638142585e+09);
INSERT INTO "posts" VALUES(13,'card',2,'default','25','[]','{"text":""}',NULL,NULL,NULL,1.79827279285273504251e+09,0,NULL,0.0,NULL,0,0.0,1.79827279085273265832e+09);
INSERT INTO "posts" VALUES(14,'question',3,'default','25','["dm:1"]','{"text":"🔐 **#1 coder**, for <@1>, wants to do this outside the sandbox:\n```\nsleep 60\n```\n-# Approved by owner"}',NULL,'agent:coder:subagent:b80037a4-f7c7-4a96-9573-a5622e71b967','f7709bb8-22fc-4fd8-b6c2-31d77d417670',NULL,3,NULL,1.79827279085604047775e+09,'10030',0,1.79827279086027622219e+09,1798272790.85548);
INSERT INTO "posts" VALUES(15,'card',2,'default','26','[]','{"text":""}',NULL,NULL,NULL,1.79827279286377048495e+09,0,NULL,0.0,NULL,0,0.0,1.79827279086376881599e+09);
INSERT INTO "posts" VALUES(16,'card',2,'default','27','[]','{"text":""}',NULL,NULL,NULL,NULL,1,NULL,0.0,NULL,0,0.0,1.79827279086629366871e+09);
INSERT INTO "posts" VALUES(17,'result',0,'default','27','["dm:1"]','{"text":"✅ **#1 coder** · done <@1>\n-# 0s · 3.3k tokens · $0.06\nUNSENT-RESULT","files":[{"name":"small.txt","id":1,"size":5},{"name":"big.txt","id":2,"size":100000}],"ping":"1","reply_to":"10034"}',NULL,'agent:coder:subagent:c8d90bc4-c8b4-4477-88f4-0d392dec582a','d3cbbd4c-d208-4d72-aa16-8fa9705db40f',1.79827279087494087224e+09,0,'✅ **#1 coder** · done <@1>
-# 0s · 3.3k tokens · $0.06
UNSENT-RESULT',1.7982727908756587506e+09,NULL,0,0.0,1.79827279087494015688e+09);
INSERT INTO "posts" VALUES(18,'notice',0,'default','27','[]','{"text":"**Recent**\n✅ **#1 coder** · done\n-# draw · 0s · $0.06","reply_to":"10039"}',NULL,NULL,NULL,1.798272790876452446e+09,0,NULL,0.0,NULL,0,0.0,1.79827279087645149234e+09);
CREATE TABLE questions (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    run TEXT NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
    key TEXT NOT NULL, approval INTEGER NOT NULL, choices TEXT NOT NULL, expires_at REAL NOT NULL,
    post INTEGER NOT NULL, answer TEXT, closed INTEGER NOT NULL,
    UNIQUE (run, key)
);
INSERT INTO "questions" VALUES(1,'1d7058af-1644-468e-96e3-afd906182fec','1.0',0,'["red","blue"]',1.79827459083788132663e+09,9,NULL,0);
INSERT INTO "questions" VALUES(2,'605ef8b9-6a3e-4536-a41a-cb84d71885a1','1.1',1,'[]',1.79827459084222888944e+09,11,NULL,0);
INSERT INTO "questions" VALUES(3,'f7709bb8-22fc-4fd8-b6c2-31d77d417670','1.1',1,'[]',1.79827459085520529745e+09,14,'once',1);
CREATE TABLE requests (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    place TEXT NOT NULL, member TEXT NOT NULL, message TEXT, attachments TEXT NOT NULL,
    usd REAL NOT NULL, tokens INTEGER NOT NULL, calls INTEGER NOT NULL,
    closed INTEGER NOT NULL, created_at REAL NOT NULL
);
INSERT INTO "requests" VALUES(1,'{"account":"default","channel":"20","name":"dev-talk","guild":"5","guild_name":"My Team"}','{"id":"6","name":"carl"}','10002','[]',0.02,1100,1,0,1.79827279080603337282e+09);
INSERT INTO "requests" VALUES(2,'{"account":"default","channel":"20","name":"dev-talk","guild":"5","guild_name":"My Team"}','{"id":"2","name":"bob"}','10004','[]',0.06,3300,3,0,1.7982727908131384849e+09);
INSERT INTO "requests" VALUES(3,'{"account":"default","channel":"21","name":"dev-talk","guild":"5","guild_name":"My Team"}','{"id":"2","name":"bob"}','10009','[]',0.04,2200,2,1,1.79827279082333397865e+09);
INSERT INTO "requests" VALUES(4,'{"account":"default","channel":"22","name":"dev-talk","guild":"5","guild_name":"My Team"}','{"id":"1","name":"ann"}','10015','[]',0.02,1100,1,0,1.79827279083497953418e+09);
INSERT INTO "requests" VALUES(5,'{"account":"default","channel":"23","name":"dev-talk","guild":"5","guild_name":"My Team"}','{"id":"1","name":"ann"}','10018','[]',0.02,1100,1,0,1.79827279083923530578e+09);
INSERT INTO "requests" VALUES(6,'{"account":"default","channel":"24","name":"dev-talk","guild":"5","guild_name":"My Team"}','{"id":"1","name":"ann"}','10022','[]',0.04,2200,2,0,1.79827279084366202358e+09);
INSERT INTO "requests" VALUES(7,'{"account":"default","channel":"25","name":"dev-talk","guild":"5","guild_name":"My Team"}','{"id":"1","name":"ann"}','10026','[]',0.02,1100,1,0,1.79827279085227918625e+09);
INSERT INTO "requests" VALUES(8,'{"account":"default","channel":"26","name":"dev-talk","guild":"5","guild_name":"My Team"}','{"id":"1","name":"ann"}','10032','[]',0.02,1100,1,0,1.79827279086110091215e+09);
INSERT INTO "requests" VALUES(9,'{"account":"default","channel":"27","name":"dev-talk","guild":"5","guild_name":"My Team"}','{"id":"1","name":"ann"}','10034','[]',0.06,3300,3,0,1.79827279086593294146e+09);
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
INSERT INTO "runs" VALUES(1,'dfd36cef-cb14-41fa-a7a9-c061d95c1e3a','turn',1,'agent:main:discord:channel:20','agent:main:discord:channel:20','agent:main:discord:channel:20','main','6','5','20','20',NULL,NULL,NULL,'','','CARLS-WORDS',NULL,'done',NULL,0,1,0,1,0,0.0,3.4973621368408203125e-03,'',0,0,'p/main',1000,100,0.02,0,0.0,'noted','',0,0,1.7982727908065156936e+09,1.79827279080751442912e+09,NULL,1.79827279081101155285e+09);
INSERT INTO "runs" VALUES(2,'8e1bbea6-b84d-44ed-b2fa-3ee0b647e332','turn',2,'agent:main:discord:channel:20','agent:main:discord:channel:20','agent:main:discord:channel:20','main','2','5','20','20',NULL,NULL,NULL,'','','pass it on',NULL,'done',NULL,0,1,0,2,0,0.0,0.00744175910949707,'',0,0,'p/main',2000,200,0.04,0,0.0,'done','',0,0,1.79827279081334900859e+09,1.79827279081384515759e+09,NULL,1.7982727908212878704e+09);
INSERT INTO "runs" VALUES(3,'46e5097c-206e-4eeb-8f78-01ef9217a828','background',2,'agent:coder:subagent:c71d2979-16d3-4c07-84d6-340d84956f75','agent:main:discord:channel:20','agent:main:discord:channel:20','coder','2','5','20','20',1,'8e1bbea6-b84d-44ed-b2fa-3ee0b647e332','1.0','','','look at CARLS-WORDS',2,'done',NULL,0,1,0,1,0,900.0,2.0453929901123046875e-03,'',0,0,'p/coder',1000,100,0.02,0,0.0,'looked','',0,1,1.79827279081653428082e+09,1.79827279081802749631e+09,NULL,1.79827279082007288934e+09);
INSERT INTO "runs" VALUES(4,'ccd7c6b8-3df5-46f1-972f-5fa0cd4fca56','background',3,'agent:coder:subagent:8668b614-70b5-4e00-a061-602f014e3767','agent:main:discord:channel:21','agent:main:discord:channel:21','coder','2','5','21','21',1,NULL,NULL,'','','organise',5,'killed',NULL,0,1,0,1,0,900.0,4.222393035888671875e-03,'',0,0,'p/coder',1000,100,0.02,0,0.0,'-# Tools called: sessions_spawn ×1, sessions_yield ×1

⏹️ **#2 reviewer** · killed
about CARLS-ASIDE','Killed by bob.',0,1,1.79827279082385826109e+09,1.79827279082527327538e+09,NULL,1.79827279083182263374e+09);
INSERT INTO "runs" VALUES(5,'53cbc5d9-13d1-4c63-9e16-f449f8f8dc47','background',3,'agent:reviewer:subagent:fe7ffb5e-c470-4ed8-ac11-78964e505763','agent:coder:subagent:8668b614-70b5-4e00-a061-602f014e3767','agent:coder:subagent:8668b614-70b5-4e00-a061-602f014e3767','reviewer','2','5','21','21',2,'ccd7c6b8-3df5-46f1-972f-5fa0cd4fca56','1.0','','','job',6,'killed',NULL,0,1,0,0,0,900.0,2.11429595947265625e-03,'',0,0,'p/reviewer',1000,100,0.02,0,0.0,'about CARLS-ASIDE','Its parent, #1, ended: killed.',0,1,1.79827279082809662813e+09,1.79827279082986378672e+09,NULL,1.798272790831977129e+09);
INSERT INTO "runs" VALUES(6,'1d7058af-1644-468e-96e3-afd906182fec','quick',4,'agent:coder:subagent:829550af-9c69-4eca-a1c0-d54f9a0ad5b6','agent:main:discord:channel:22','agent:main:discord:channel:22','coder','1','5','22','22',1,NULL,NULL,'','','ask me',8,'waiting','answer',0,1,0,1,0,900.0,1.812458038330078125e-03,'',0,0,'p/coder',1000,100,0.02,0,0.0,'','',0,0,1.79827279083538365362e+09,1.79827279083615541453e+09,NULL,NULL);
INSERT INTO "runs" VALUES(7,'605ef8b9-6a3e-4536-a41a-cb84d71885a1','quick',5,'agent:coder:subagent:0f772e33-9d4a-4dee-b7f7-5a0669035845','agent:main:discord:channel:23','agent:main:discord:channel:23','coder','1','5','23','23',1,NULL,NULL,'','','seek approval',10,'waiting','answer',0,1,0,1,0,900.0,2.0053386688232421875e-03,'',0,0,'p/coder',1000,100,0.02,0,0.0,'','',0,0,1.79827279083967280382e+09,1.79827279084025859834e+09,NULL,NULL);
INSERT INTO "runs" VALUES(8,'cb0d99fd-6d69-4b81-aa9a-54cbbf0bad03','turn',6,'agent:main:discord:channel:24','agent:main:discord:channel:24','agent:main:discord:channel:24','main','1','5','24','24',NULL,NULL,NULL,'','','gather',NULL,'waiting','children',0,1,0,1,0,0.0,4.408359527587890625e-03,'',0,0,'p/main',1000,100,0.02,0,0.0,'','',0,0,1.79827279084387254715e+09,1.798272790844363451e+09,NULL,NULL);
INSERT INTO "runs" VALUES(9,'2c74da36-21b7-47a6-a7b5-bd7c969ff1e3','background',6,'agent:coder:subagent:c92f151f-a681-4351-8a2c-b7c412c70231','agent:main:discord:channel:24','agent:main:discord:channel:24','coder','1','5','24','24',1,'cb0d99fd-6d69-4b81-aa9a-54cbbf0bad03','1.0','','','first',12,'done',NULL,0,1,0,1,0,900.0,2.4585723876953125e-03,'',0,0,'p/coder',1000,100,0.02,0,0.0,'FIRST-RESULT','',0,0,1.79827279084634947779e+09,1.79827279084902286526e+09,NULL,1.7982727908514807224e+09);
INSERT INTO "runs" VALUES(10,'e15b5bbd-e2e9-4075-b7d7-c38102b8b98e','background',6,'agent:reviewer:subagent:a61acaf4-171d-4ff4-b39f-65a7e043d748','agent:main:discord:channel:24','agent:main:discord:channel:24','reviewer','1','5','24','24',2,'cb0d99fd-6d69-4b81-aa9a-54cbbf0bad03','1.1','','','SECOND-TASK',12,'running',NULL,0,1,0,0,0,900.0,0.0,'',0,0,'p/reviewer',0,0,0.0,1100,0.02,'','',0,0,1.79827279084746313089e+09,1.79827279084996056557e+09,1.79827279084996056557e+09,NULL);
INSERT INTO "runs" VALUES(11,'f7709bb8-22fc-4fd8-b6c2-31d77d417670','quick',7,'agent:coder:subagent:b80037a4-f7c7-4a96-9573-a5622e71b967','agent:main:discord:channel:25','agent:main:discord:channel:25','coder','1','5','25','25',1,NULL,NULL,'','','run it',13,'running',NULL,0,2,0,1,0,900.0,1.9474029541015625e-03,'exec',0,0,'p/coder',1000,100,0.02,0,0.0,'','',0,0,1.79827279085270237916e+09,1.79827279085329818728e+09,1.79827279085719108579e+09,NULL);
INSERT INTO "runs" VALUES(12,'601b1f0b-634b-4067-abb7-7858ddf910b1','turn',8,'agent:main:discord:channel:26','agent:main:discord:channel:26','agent:main:discord:channel:26','main','1','5','26','26',NULL,NULL,NULL,'','','delegate',NULL,'running',NULL,0,1,0,1,0,0.0,1.277923583984375e-03,'sessions_spawn',0,0,'p/main',1000,100,0.02,0,0.0,'','',0,0,1.79827279086133313178e+09,1.79827279086183524129e+09,1.79827279086311340333e+09,NULL);
INSERT INTO "runs" VALUES(13,'b916cbb3-ccf1-4fa4-a099-911dba7cae96','background',8,'agent:coder:subagent:643465ff-6e8d-4ff7-aa29-90ed52ad4378','agent:main:discord:channel:26','agent:main:discord:channel:26','coder','1','5','26','26',1,'601b1f0b-634b-4067-abb7-7858ddf910b1','1.0','','','ONLY-CHILD',15,'running',NULL,0,1,0,0,0,900.0,0.0,'',0,0,'p/coder',0,0,0.0,1100,0.02,'','',0,0,1.79827279086374378202e+09,1.79827279086450147627e+09,1.79827279086450147627e+09,NULL);
INSERT INTO "runs" VALUES(14,'d3cbbd4c-d208-4d72-aa16-8fa9705db40f','quick',9,'agent:coder:subagent:c8d90bc4-c8b4-4477-88f4-0d392dec582a','agent:main:discord:channel:27','agent:main:discord:channel:27','coder','1','5','27','27',1,NULL,NULL,'','','draw',16,'done',NULL,0,1,0,3,0,900.0,7.5733661651611328125e-03,'',0,0,'p/coder',3000,300,0.06,0,0.0,'UNSENT-RESULT','',0,1,1.79827279086627078059e+09,1.79827279086687469482e+09,NULL,1.79827279087444853785e+09);
CREATE TABLE seen (key TEXT PRIMARY KEY, at REAL NOT NULL) WITHOUT ROWID;
INSERT INTO "seen" VALUES('10000',1.79827279080501127245e+09);
INSERT INTO "seen" VALUES('10001',1.79827279080547714233e+09);
INSERT INTO "seen" VALUES('10002:default',1.79827279080573296547e+09);
INSERT INTO "seen" VALUES('10004:default',1.79827279081295514102e+09);
INSERT INTO "seen" VALUES('10008',1.79827279082413578033e+09);
INSERT INTO "seen" VALUES('10012',1.79827279083128213884e+09);
INSERT INTO "seen" VALUES('10013',1.79827279083358478549e+09);
INSERT INTO "seen" VALUES('10015',1.79827279083482575419e+09);
INSERT INTO "seen" VALUES('10018',1.79827279083908319473e+09);
INSERT INTO "seen" VALUES('10022:default',1.79827279084348440165e+09);
INSERT INTO "seen" VALUES('10026',1.79827279085212445256e+09);
INSERT INTO "seen" VALUES('10031',1.79827279085694360732e+09);
INSERT INTO "seen" VALUES('10032:default',1.79827279086092305182e+09);
INSERT INTO "seen" VALUES('10034',1.79827279086578702927e+09);
INSERT INTO "seen" VALUES('10039',1.79827279087637591364e+09);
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
INSERT INTO "sessions" VALUES('agent:main:discord:channel:20','main','{"account":"default","channel":"20","name":"dev-talk","guild":"5","guild_name":"My Team"}',0,'',NULL,NULL,'session','keep',0,0,'195c365e-4e09-45bf-b8a0-8a6807ca9841','{}',NULL,NULL,0,0.0,'10004',0,'',1.79827279082141351694e+09);
INSERT INTO "sessions" VALUES('agent:coder:subagent:c71d2979-16d3-4c07-84d6-340d84956f75','coder','{"account":"default","channel":"20","name":"dev-talk","guild":"5","guild_name":"My Team"}',1,'2','{"primary":"p/coder"}',NULL,'run','keep',0,0,'b7c91543-7c9b-4490-9892-3787ead6cc9d','{}',NULL,NULL,0,0.0,'',0,'',1.79827279082033872608e+09);
INSERT INTO "sessions" VALUES('agent:main:discord:channel:21','main','{"account":"default","channel":"21","name":"dev-talk","guild":"5","guild_name":"My Team"}',0,'',NULL,NULL,'session','keep',0,0,'4ab17112-b019-4870-ad35-b88fabe3a98b','{}',NULL,NULL,0,0.0,'',0,'',1.7982727908235394955e+09);
INSERT INTO "sessions" VALUES('agent:coder:subagent:8668b614-70b5-4e00-a061-602f014e3767','coder','{"account":"default","channel":"21","name":"dev-talk","guild":"5","guild_name":"My Team"}',1,'2','{"primary":"p/coder"}',NULL,'run','keep',0,1,'c025d7fe-7297-4fe5-9a83-67c3e4438eac','{}',NULL,NULL,0,0.0,'',0,'',1.79827279083284974096e+09);
INSERT INTO "sessions" VALUES('agent:reviewer:subagent:fe7ffb5e-c470-4ed8-ac11-78964e505763','reviewer','{"account":"default","channel":"21","name":"dev-talk","guild":"5","guild_name":"My Team"}',2,'2','{"primary":"p/reviewer"}',NULL,'run','keep',0,1,'d51d72ab-0312-412e-b813-f4c9681c7c4e','{}',NULL,NULL,0,0.0,'',0,'',1.79827279083249807361e+09);
INSERT INTO "sessions" VALUES('agent:main:discord:channel:22','main','{"account":"default","channel":"22","name":"dev-talk","guild":"5","guild_name":"My Team"}',0,'',NULL,NULL,'session','keep',0,0,'841d62bb-e960-4d23-98ec-393d5f0740df','{}',NULL,NULL,0,0.0,'',0,'',1.7982727908351027966e+09);
INSERT INTO "sessions" VALUES('agent:coder:subagent:829550af-9c69-4eca-a1c0-d54f9a0ad5b6','coder','{"account":"default","channel":"22","name":"dev-talk","guild":"5","guild_name":"My Team"}',1,'1','{"primary":"p/coder"}',NULL,'run','keep',0,0,'c140e7d7-8fa5-4d61-9dd0-8c0017ca59e7','{}',NULL,NULL,0,0.0,'',0,'',1.79827279083520936964e+09);
INSERT INTO "sessions" VALUES('agent:main:discord:channel:23','main','{"account":"default","channel":"23","name":"dev-talk","guild":"5","guild_name":"My Team"}',0,'',NULL,NULL,'session','keep',0,0,'b2e5e2ad-cb4d-4acc-8438-2c754b00babd','{}',NULL,NULL,0,0.0,'',0,'',1.79827279083934617048e+09);
INSERT INTO "sessions" VALUES('agent:coder:subagent:0f772e33-9d4a-4dee-b7f7-5a0669035845','coder','{"account":"default","channel":"23","name":"dev-talk","guild":"5","guild_name":"My Team"}',1,'1','{"primary":"p/coder"}',NULL,'run','keep',0,0,'2ce72b90-3d6e-4a91-8d71-b4e6a1312246','{}',NULL,NULL,0,0.0,'',0,'',1.79827279083946657174e+09);
INSERT INTO "sessions" VALUES('agent:main:discord:channel:24','main','{"account":"default","channel":"24","name":"dev-talk","guild":"5","guild_name":"My Team"}',0,'',NULL,NULL,'session','keep',0,0,'94e494ff-c548-4569-b116-e50538d8e5ff','{}',NULL,NULL,0,0.0,'10022',0,'',1.7982727908437752724e+09);
INSERT INTO "sessions" VALUES('agent:coder:subagent:c92f151f-a681-4351-8a2c-b7c412c70231','coder','{"account":"default","channel":"24","name":"dev-talk","guild":"5","guild_name":"My Team"}',1,'1','{"primary":"p/coder"}',NULL,'run','keep',0,0,'c40e19df-d07b-48f2-af06-5ab4620e4fdc','{}',NULL,NULL,0,0.0,'',0,'',1.79827279085167288782e+09);
INSERT INTO "sessions" VALUES('agent:reviewer:subagent:a61acaf4-171d-4ff4-b39f-65a7e043d748','reviewer','{"account":"default","channel":"24","name":"dev-talk","guild":"5","guild_name":"My Team"}',1,'1','{"primary":"p/reviewer"}',NULL,'run','keep',0,0,'58226583-3db8-43ce-b8bf-63859d866019','{}',NULL,NULL,0,0.0,'',0,'',1.79827279084727311136e+09);
INSERT INTO "sessions" VALUES('agent:main:discord:channel:25','main','{"account":"default","channel":"25","name":"dev-talk","guild":"5","guild_name":"My Team"}',0,'',NULL,NULL,'session','keep',0,0,'9b960865-fcef-49f4-870b-a7ffe6764c74','{}',NULL,NULL,0,0.0,'',0,'',1.79827279085239219664e+09);
INSERT INTO "sessions" VALUES('agent:coder:subagent:b80037a4-f7c7-4a96-9573-a5622e71b967','coder','{"account":"default","channel":"25","name":"dev-talk","guild":"5","guild_name":"My Team"}',1,'1','{"primary":"p/coder"}',NULL,'run','keep',0,0,'ed02e716-f683-4c1e-8e55-0d08eb94c10c','{}',NULL,NULL,0,0.0,'',0,'',1.79827279085250139236e+09);
INSERT INTO "sessions" VALUES('agent:main:discord:channel:26','main','{"account":"default","channel":"26","name":"dev-talk","guild":"5","guild_name":"My Team"}',0,'',NULL,NULL,'session','keep',0,0,'4a6f9638-5943-4023-83ad-af9aacb7022a','{}',NULL,NULL,0,0.0,'10032',0,'',1.79827279086123824119e+09);
INSERT INTO "sessions" VALUES('agent:coder:subagent:643465ff-6e8d-4ff7-aa29-90ed52ad4378','coder','{"account":"default","channel":"26","name":"dev-talk","guild":"5","guild_name":"My Team"}',1,'1','{"primary":"p/coder"}',NULL,'run','keep',0,0,'2f304454-98e9-4caa-93ce-f17792a73a14','{}',NULL,NULL,0,0.0,'',0,'',1.79827279086357116706e+09);
INSERT INTO "sessions" VALUES('agent:main:discord:channel:27','main','{"account":"default","channel":"27","name":"dev-talk","guild":"5","guild_name":"My Team"}',0,'',NULL,NULL,'session','keep',0,0,'762c04b8-30b9-417e-880b-7b24cb9c1887','{}',NULL,NULL,0,0.0,'',0,'',1.79827279086603331569e+09);
INSERT INTO "sessions" VALUES('agent:coder:subagent:c8d90bc4-c8b4-4477-88f4-0d392dec582a','coder','{"account":"default","channel":"27","name":"dev-talk","guild":"5","guild_name":"My Team"}',1,'1','{"primary":"p/coder"}',NULL,'run','keep',0,0,'fa5a427d-8801-4f92-8ef4-7a4410702024','{}',NULL,NULL,0,0.0,'',0,'',1.79827279087468695642e+09);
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
INSERT INTO "steps" VALUES('1d7058af-1644-468e-96e3-afd906182fec','{"role":"assistant","calls":[{"id":"call10016","name":"ask_user","arguments":"{\"question\": \"Which colour?\", \"choices\": [\"red\", \"blue\"]}"}]}','[]',0);
INSERT INTO "steps" VALUES('605ef8b9-6a3e-4536-a41a-cb84d71885a1','{"role":"assistant","calls":[{"id":"call10019","name":"agents_list","arguments":"{}"},{"id":"call10020","name":"exec","arguments":"{\"command\": \"echo APPROVED-OUTPUT\"}"}]}','["[{\"id\": \"main\", \"name\": \"main\", \"description\": \"\", \"model\": \"p/main\"}, {\"id\": \"coder\", \"name\": \"coder\", \"description\": \"\", \"model\": \"p/coder\"}, {\"id\": \"reviewer\", \"name\": \"reviewer\", \"description\": \"\", \"model\": \"p/reviewer\"}]"]',0);
INSERT INTO "steps" VALUES('f7709bb8-22fc-4fd8-b6c2-31d77d417670','{"role":"assistant","calls":[{"id":"call10027","name":"agents_list","arguments":"{}"},{"id":"call10028","name":"exec","arguments":"{\"command\": \"sleep 60\"}"},{"id":"call10029","name":"write","arguments":"{\"path\": \"after.txt\", \"content\": \"x\"}"}]}','["[{\"id\": \"main\", \"name\": \"main\", \"description\": \"\", \"model\": \"p/main\"}, {\"id\": \"coder\", \"name\": \"coder\", \"description\": \"\", \"model\": \"p/coder\"}, {\"id\": \"reviewer\", \"name\": \"reviewer\", \"description\": \"\", \"model\": \"p/reviewer\"}]"]',1);
INSERT INTO "steps" VALUES('601b1f0b-634b-4067-abb7-7858ddf910b1','{"role":"assistant","calls":[{"id":"call10033","name":"sessions_spawn","arguments":"{\"task\": \"ONLY-CHILD\", \"agentId\": \"coder\"}"}]}','[]',0);
CREATE TABLE transcript (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    run TEXT, message TEXT NOT NULL, created_at REAL NOT NULL
);
INSERT INTO "transcript" VALUES(1,'agent:main:discord:channel:20','dfd36cef-cb14-41fa-a7a9-c061d95c1e3a','{"role":"user","text":"[2026-12-26 08:13 UTC] carl: CARLS-WORDS"}',1798272790.80837);
INSERT INTO "transcript" VALUES(2,'agent:main:discord:channel:20','dfd36cef-cb14-41fa-a7a9-c061d95c1e3a','{"role":"assistant","text":"noted"}',1.79827279081073427204e+09);
INSERT INTO "transcript" VALUES(3,'agent:main:discord:channel:20','8e1bbea6-b84d-44ed-b2fa-3ee0b647e332','{"role":"user","text":"[2026-12-26 08:13 UTC] bob: pass it on"}',1.7982727908142690659e+09);
INSERT INTO "transcript" VALUES(4,'agent:main:discord:channel:20','8e1bbea6-b84d-44ed-b2fa-3ee0b647e332','{"role":"assistant","calls":[{"id":"call10005","name":"sessions_spawn","arguments":"{\"task\": \"look at CARLS-WORDS\", \"agentId\": \"coder\"}"}]}',1.79827279081739854812e+09);
INSERT INTO "transcript" VALUES(5,'agent:main:discord:channel:20','8e1bbea6-b84d-44ed-b2fa-3ee0b647e332','{"role":"tool","text":"{\"status\": \"accepted\", \"runId\": \"46e5097c-206e-4eeb-8f78-01ef9217a828\", \"childSessionKey\": \"agent:coder:subagent:c71d2979-16d3-4c07-84d6-340d84956f75\", \"number\": 1}","call_id":"call10005"}',1.79827279081739854812e+09);
INSERT INTO "transcript" VALUES(6,'agent:coder:subagent:c71d2979-16d3-4c07-84d6-340d84956f75','46e5097c-206e-4eeb-8f78-01ef9217a828','{"role":"user","text":"look at CARLS-WORDS\n\n<crew:asked_by>\nbob\n</crew:asked_by>"}',1.79827279081846952433e+09);
INSERT INTO "transcript" VALUES(7,'agent:coder:subagent:c71d2979-16d3-4c07-84d6-340d84956f75','46e5097c-206e-4eeb-8f78-01ef9217a828','{"role":"assistant","text":"looked"}',1.79827279081994271278e+09);
INSERT INTO "transcript" VALUES(8,'agent:main:discord:channel:20','8e1bbea6-b84d-44ed-b2fa-3ee0b647e332','{"role":"assistant","text":"done"}',1.79827279082123351098e+09);
INSERT INTO "transcript" VALUES(9,'agent:coder:subagent:8668b614-70b5-4e00-a061-602f014e3767','ccd7c6b8-3df5-46f1-972f-5fa0cd4fca56','{"role":"user","text":"organise\n\n<crew:asked_by>\nbob\n</crew:asked_by>"}',1.79827279082576298716e+09);
INSERT INTO "transcript" VALUES(10,'agent:coder:subagent:8668b614-70b5-4e00-a061-602f014e3767','ccd7c6b8-3df5-46f1-972f-5fa0cd4fca56','{"role":"assistant","calls":[{"id":"call10010","name":"sessions_spawn","arguments":"{\"task\": \"job\", \"agentId\": \"reviewer\"}"},{"id":"call10011","name":"sessions_yield","arguments":"{}"}]}',1.79827279082933616637e+09);
INSERT INTO "transcript" VALUES(11,'agent:coder:subagent:8668b614-70b5-4e00-a061-602f014e3767','ccd7c6b8-3df5-46f1-972f-5fa0cd4fca56','{"role":"tool","text":"{\"status\": \"accepted\", \"runId\": \"53cbc5d9-13d1-4c63-9e16-f449f8f8dc47\", \"childSessionKey\": \"agent:reviewer:subagent:fe7ffb5e-c470-4ed8-ac11-78964e505763\", \"number\": 2}","call_id":"call10010"}',1.79827279082933616637e+09);
INSERT INTO "transcript" VALUES(12,'agent:coder:subagent:8668b614-70b5-4e00-a061-602f014e3767','ccd7c6b8-3df5-46f1-972f-5fa0cd4fca56','{"role":"tool","text":"{\"status\": \"yielded\"}","call_id":"call10011"}',1.79827279082933616637e+09);
INSERT INTO "transcript" VALUES(13,'agent:reviewer:subagent:fe7ffb5e-c470-4ed8-ac11-78964e505763','53cbc5d9-13d1-4c63-9e16-f449f8f8dc47','{"role":"user","text":"job\n\n<crew:asked_by>\nbob\n</crew:asked_by>"}',1.79827279083022069936e+09);
INSERT INTO "transcript" VALUES(14,'agent:coder:subagent:829550af-9c69-4eca-a1c0-d54f9a0ad5b6','1d7058af-1644-468e-96e3-afd906182fec','{"role":"user","text":"ask me\n\n<crew:asked_by>\nann\n</crew:asked_by>"}',1.79827279083652758601e+09);
INSERT INTO "transcript" VALUES(15,'agent:coder:subagent:0f772e33-9d4a-4dee-b7f7-5a0669035845','605ef8b9-6a3e-4536-a41a-cb84d71885a1','{"role":"user","text":"seek approval\n\n<crew:asked_by>\nann\n</crew:asked_by>"}',1.79827279084066081046e+09);
INSERT INTO "transcript" VALUES(16,'agent:main:discord:channel:24','cb0d99fd-6d69-4b81-aa9a-54cbbf0bad03','{"role":"user","text":"[2026-12-26 08:13 UTC] ann: gather"}',1.79827279084479260446e+09);
INSERT INTO "transcript" VALUES(17,'agent:main:discord:channel:24','cb0d99fd-6d69-4b81-aa9a-54cbbf0bad03','{"role":"assistant","calls":[{"id":"call10023","name":"sessions_spawn","arguments":"{\"task\": \"first\", \"agentId\": \"coder\"}"},{"id":"call10024","name":"sessions_spawn","arguments":"{\"task\": \"SECOND-TASK\", \"agentId\": \"reviewer\"}"},{"id":"call10025","name":"sessions_yield","arguments":"{}"}]}',1.79827279084859442716e+09);
INSERT INTO "transcript" VALUES(18,'agent:main:discord:channel:24','cb0d99fd-6d69-4b81-aa9a-54cbbf0bad03','{"role":"tool","text":"{\"status\": \"accepted\", \"runId\": \"2c74da36-21b7-47a6-a7b5-bd7c969ff1e3\", \"childSessionKey\": \"agent:coder:subagent:c92f151f-a681-4351-8a2c-b7c412c70231\", \"number\": 1}","call_id":"call10023"}',1.79827279084859442716e+09);
INSERT INTO "transcript" VALUES(19,'agent:main:discord:channel:24','cb0d99fd-6d69-4b81-aa9a-54cbbf0bad03','{"role":"tool","text":"{\"status\": \"accepted\", \"runId\": \"e15b5bbd-e2e9-4075-b7d7-c38102b8b98e\", \"childSessionKey\": \"agent:reviewer:subagent:a61acaf4-171d-4ff4-b39f-65a7e043d748\", \"number\": 2}","call_id":"call10024"}',1.79827279084859442716e+09);
INSERT INTO "transcript" VALUES(20,'agent:main:discord:channel:24','cb0d99fd-6d69-4b81-aa9a-54cbbf0bad03','{"role":"tool","text":"{\"status\": \"yielded\"}","call_id":"call10025"}',1.79827279084859442716e+09);
INSERT INTO "transcript" VALUES(21,'agent:coder:subagent:c92f151f-a681-4351-8a2c-b7c412c70231','2c74da36-21b7-47a6-a7b5-bd7c969ff1e3','{"role":"user","text":"first\n\n<crew:asked_by>\nann\n</crew:asked_by>"}',1.7982727908493731022e+09);
INSERT INTO "transcript" VALUES(22,'agent:reviewer:subagent:a61acaf4-171d-4ff4-b39f-65a7e043d748','e15b5bbd-e2e9-4075-b7d7-c38102b8b98e','{"role":"user","text":"SECOND-TASK\n\n<crew:asked_by>\nann\n</crew:asked_by>"}',1.79827279085030150409e+09);
INSERT INTO "transcript" VALUES(23,'agent:coder:subagent:c92f151f-a681-4351-8a2c-b7c412c70231','2c74da36-21b7-47a6-a7b5-bd7c969ff1e3','{"role":"assistant","text":"FIRST-RESULT"}',1.79827279085136842724e+09);
INSERT INTO "transcript" VALUES(24,'agent:coder:subagent:b80037a4-f7c7-4a96-9573-a5622e71b967','f7709bb8-22fc-4fd8-b6c2-31d77d417670','{"role":"user","text":"run it\n\n<crew:asked_by>\nann\n</crew:asked_by>"}',1.79827279085368490216e+09);
INSERT INTO "transcript" VALUES(25,'agent:main:discord:channel:26','601b1f0b-634b-4067-abb7-7858ddf910b1','{"role":"user","text":"[2026-12-26 08:13 UTC] ann: delegate"}',1.79827279086222434041e+09);
INSERT INTO "transcript" VALUES(26,'agent:coder:subagent:643465ff-6e8d-4ff7-aa29-90ed52ad4378','b916cbb3-ccf1-4fa4-a099-911dba7cae96','{"role":"user","text":"ONLY-CHILD\n\n<crew:asked_by>\nann\n</crew:asked_by>"}',1.79827279086504840856e+09);
INSERT INTO "transcript" VALUES(27,'agent:coder:subagent:c8d90bc4-c8b4-4477-88f4-0d392dec582a','d3cbbd4c-d208-4d72-aa16-8fa9705db40f','{"role":"user","text":"draw\n\n<crew:asked_by>\nann\n</crew:asked_by>"}',1.79827279086721587182e+09);
INSERT INTO "transcript" VALUES(28,'agent:coder:subagent:c8d90bc4-c8b4-4477-88f4-0d392dec582a','d3cbbd4c-d208-4d72-aa16-8fa9705db40f','{"role":"assistant","calls":[{"id":"call10035","name":"write","arguments":"{\"path\": \"small.txt\", \"content\": \"SMALL\"}"},{"id":"call10036","name":"write","arguments":"{\"path\": \"seed.txt\", \"content\": \"x\"}"}]}',1.79827279086980772017e+09);
INSERT INTO "transcript" VALUES(29,'agent:coder:subagent:c8d90bc4-c8b4-4477-88f4-0d392dec582a','d3cbbd4c-d208-4d72-aa16-8fa9705db40f','{"role":"tool","text":"Wrote 5 bytes to small.txt.","call_id":"call10035"}',1.79827279086980772017e+09);
INSERT INTO "transcript" VALUES(30,'agent:coder:subagent:c8d90bc4-c8b4-4477-88f4-0d392dec582a','d3cbbd4c-d208-4d72-aa16-8fa9705db40f','{"role":"tool","text":"Wrote 1 bytes to seed.txt.","call_id":"call10036"}',1.79827279086980772017e+09);
INSERT INTO "transcript" VALUES(31,'agent:coder:subagent:c8d90bc4-c8b4-4477-88f4-0d392dec582a','d3cbbd4c-d208-4d72-aa16-8fa9705db40f','{"role":"assistant","calls":[{"id":"call10037","name":"attach","arguments":"{\"path\": \"small.txt\"}"},{"id":"call10038","name":"attach","arguments":"{\"path\": \"big.txt\"}"}]}',1.79827279087330174451e+09);
INSERT INTO "transcript" VALUES(32,'agent:coder:subagent:c8d90bc4-c8b4-4477-88f4-0d392dec582a','d3cbbd4c-d208-4d72-aa16-8fa9705db40f','{"role":"tool","text":"small.txt (5 bytes) will be sent with your reply.","call_id":"call10037"}',1.79827279087330174451e+09);
INSERT INTO "transcript" VALUES(33,'agent:coder:subagent:c8d90bc4-c8b4-4477-88f4-0d392dec582a','d3cbbd4c-d208-4d72-aa16-8fa9705db40f','{"role":"tool","text":"big.txt (100000 bytes) will be sent with your reply.","call_id":"call10038"}',1.79827279087330174451e+09);
INSERT INTO "transcript" VALUES(34,'agent:coder:subagent:c8d90bc4-c8b4-4477-88f4-0d392dec582a','d3cbbd4c-d208-4d72-aa16-8fa9705db40f','{"role":"assistant","text":"UNSENT-RESULT"}',1.79827279087435102462e+09);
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
