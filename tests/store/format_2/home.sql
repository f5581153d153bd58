BEGIN TRANSACTION;
CREATE TABLE calls (
    id INTEGER PRIMARY KEY,
    run TEXT NOT NULL REFERENCES steps ON DELETE CASCADE,
    position INTEGER NOT NULL, in_flight INTEGER NOT NULL, result TEXT, images TEXT NOT NULL,
    UNIQUE (run, position)
);
INSERT INTO "calls" VALUES(1,'dc8b78c8-2cc0-4127-aab7-cc6cd444c087',0,0,'<crew:messages place="#dev-talk">
[Wed 2026-06-10 10:00] carl: CARLS-CHAT about penguins <https://discord.com/channels/5/20/1006>
[Wed 2026-06-10 10:00] bob: BOBS-QUESTION <https://discord.com/channels/5/20/1007>
[Thu 1970-01-01 00:00] crew: BOBS-ANSWER
  -# 🧠 Remembered: BOBS-MEMORY of penguins (memory 1) <https://discord.com/channels/5/20/1014>
[Wed 2026-06-10 10:00] carl: CARLS-QUESTION <https://discord.com/channels/5/20/1015>
[Thu 1970-01-01 00:00] crew: an answer <https://discord.com/channels/5/20/1016>
</crew:messages>','[]');
INSERT INTO "calls" VALUES(2,'dc8b78c8-2cc0-4127-aab7-cc6cd444c087',1,0,NULL,'[]');
CREATE TABLE cleared (session TEXT PRIMARY KEY REFERENCES sessions ON DELETE CASCADE, until INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE cursors (
    account TEXT NOT NULL, channel TEXT NOT NULL, direct INTEGER NOT NULL, message INTEGER NOT NULL, at REAL NOT NULL,
    PRIMARY KEY (account, channel)
) WITHOUT ROWID;
INSERT INTO "cursors" VALUES('default','10',0,1000,1.78108560000047492976e+09);
INSERT INTO "cursors" VALUES('default','1027',0,1027,1.78108560000038814545e+09);
INSERT INTO "cursors" VALUES('default','12',1,1024,1.78108560000031852722e+09);
INSERT INTO "cursors" VALUES('default','20',0,1015,1.78108560000025081633e+09);
INSERT INTO "cursors" VALUES('default','21',0,1026,1.78108560000037097932e+09);
INSERT INTO "cursors" VALUES('default','22',0,1030,1.78108560000048160554e+09);
INSERT INTO "cursors" VALUES('default','23',0,1034,1.78108560000052452087e+09);
INSERT INTO "cursors" VALUES('default','24',0,1042,1.78108560000058174137e+09);
INSERT INTO "cursors" VALUES('default','25',0,1043,1.78108560000059604642e+09);
INSERT INTO "cursors" VALUES('default','900',0,1022,1.78108560000027751923e+09);
CREATE TABLE files (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    session TEXT, run TEXT, name TEXT NOT NULL, created_at REAL NOT NULL, data BLOB NOT NULL
, size INTEGER NOT NULL DEFAULT 0, path TEXT);
INSERT INTO "files" VALUES(1,'agent:coder:subagent:c8bb3586-ebe2-43d2-bbbe-90ed7bbbea7a','f6f05cde-da67-4a40-b29b-cbfd1b97d87f','app.patch',1.78108560000007057192e+09,X'52756E3A20233120636F6465720A4261736520636F6D6D69743A20393334376335353237616132303037626636623765613236386434666532393661666239303163650A0A64696666202D2D67697420612F63616C632E707920622F63616C632E70790A696E64657820313265653734332E2E34363933616433203130303634340A2D2D2D20612F63616C632E70790A2B2B2B20622F63616C632E70790A4040202D312C32202B312C322040400A206465662061646428612C2062293A0A2D2020202072657475726E2061202D20620A2B2020202072657475726E2061202B20620A',226,NULL);
CREATE TABLE footnotes (
    request INTEGER NOT NULL, run TEXT NOT NULL REFERENCES runs (id) ON DELETE CASCADE, text TEXT NOT NULL,
    UNIQUE (request, text)
);
CREATE TABLE forgettings (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    member TEXT NOT NULL, guild TEXT, asker TEXT NOT NULL, place TEXT NOT NULL, message TEXT,
    sessions INTEGER NOT NULL, runs INTEGER NOT NULL, rows_gone INTEGER NOT NULL, excused INTEGER NOT NULL,
    deferred_until REAL NOT NULL, rest_kept_until REAL NOT NULL
);
INSERT INTO "forgettings" VALUES(1,'9','5','9','{"account":"default","channel":"22","name":"dev-talk","guild":"5","guild_name":"My Team"}',NULL,0,0,0,0,1.78169040000047779084e+09,0.0);
CREATE TABLE forgotten (
    member TEXT NOT NULL, guild TEXT NOT NULL, at REAL NOT NULL,
    PRIMARY KEY (member, guild)
) WITHOUT ROWID;
INSERT INTO "forgotten" VALUES('9','*',1.78108560000047683709e+09);
CREATE TABLE heartbeat (at REAL NOT NULL, doubted REAL NOT NULL DEFAULT 0, doubted_since REAL NOT NULL DEFAULT 0, owes_repacking INTEGER NOT NULL DEFAULT 0);
INSERT INTO "heartbeat" VALUES(1.78108560000001239775e+09,0.0,0.0,0);
CREATE TABLE holds (
    id INTEGER PRIMARY KEY, model TEXT NOT NULL,
    guild TEXT NOT NULL, member TEXT NOT NULL, agent TEXT NOT NULL, channel TEXT NOT NULL, request INTEGER, run TEXT,
    pool TEXT NOT NULL, most_usd REAL NOT NULL, most_tokens INTEGER NOT NULL,
    input_tokens INTEGER NOT NULL, output_tokens INTEGER NOT NULL, usd REAL NOT NULL
);
INSERT INTO "holds" VALUES(3784820017582883120,'p/main','5','1','main','24',9,'839c1e26-fc21-4db3-9721-3dc8aba82133','',0.02,1100,1000,100,0.02);
CREATE TABLE inbox (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    run TEXT, text TEXT NOT NULL, attachments TEXT NOT NULL, message TEXT NOT NULL, previous TEXT NOT NULL
, steers INTEGER NOT NULL DEFAULT 0, created_at REAL NOT NULL DEFAULT 0, place TEXT);
INSERT INTO "inbox" VALUES(2,'agent:main:discord:channel:10',NULL,'<crew:outcome run="#1" agent="coder" status="done" task="fix add">
FIXED
Files: app.patch
</crew:outcome>','[{"name":"app.patch","size":226,"file":1}]','','',0,1.78108560000007629391e+09,NULL);
INSERT INTO "inbox" VALUES(10,'agent:main:discord:channel:21',NULL,'<crew:outcome run="#1" agent="coder" status="done" task="ANNS-THREAD">
THREAD-RESULT
</crew:outcome>','[]','','',0,1.78108560000041484831e+09,NULL);
INSERT INTO "inbox" VALUES(13,'agent:coder:subagent:0fde8358-d6b9-44e1-abe5-38bcee2c1786','dc8b78c8-2cc0-4127-aab7-cc6cd444c087','[Wed 2026-06-10 10:00 UTC] carl: CARLS-STEER','[]','','',0,1.78108560000052261354e+09,NULL);
INSERT INTO "inbox" VALUES(15,'agent:main:discord:channel:24','76a6eb0a-b9bc-45e5-9e61-e193fc317133','<crew:replied_to author="carl">
CARLS-QUOTED
</crew:replied_to>

[Wed 2026-06-10 10:00 UTC] bob: BOBS-QUEUED','[]','1042','',0,1.78108560000059223176e+09,NULL);
INSERT INTO "inbox" VALUES(17,'agent:main:discord:channel:25',NULL,'<crew:outcome run="#1" agent="coder" status="done" task="BOBS-UNSENT">
UNSENT-RESULT
</crew:outcome>','[]','','',0,1.78108560000062561036e+09,NULL);
CREATE TABLE memories (
    id INTEGER PRIMARY KEY AUTOINCREMENT, agents TEXT NOT NULL, scope TEXT NOT NULL, owner TEXT NOT NULL,
    text TEXT NOT NULL, author TEXT NOT NULL, author_name TEXT NOT NULL, guild TEXT NOT NULL, place TEXT NOT NULL,
    contributors TEXT NOT NULL, created_at REAL NOT NULL
);
INSERT INTO "memories" VALUES(1,'crew','member','2','BOBS-MEMORY of penguins','2','bob','5','{"account":"default","channel":"20","name":"dev-talk","guild":"5","guild_name":"My Team"}','["2","6"]',1.78108560000012779234e+09);
INSERT INTO "memories" VALUES(2,'crew','channel','20','CARLS-MEMORY','6','carl','5','{"account":"default","channel":"20","name":"dev-talk","guild":"5","guild_name":"My Team"}','["6"]',1.78108560000024414068e+09);
INSERT INTO "memories" VALUES(3,'crew','server','5','SERVER-MEMORY','3','mod','5','{"account":"default","channel":"10","name":"dev-talk","guild":"5","guild_name":"My Team"}','["3"]',1.78108560000025844573e+09);
CREATE TABLE memory_contributors (
    member TEXT NOT NULL, memory INTEGER NOT NULL REFERENCES memories ON DELETE CASCADE, PRIMARY KEY (member, memory)
) WITHOUT ROWID;
INSERT INTO "memory_contributors" VALUES('2',1);
INSERT INTO "memory_contributors" VALUES('6',1);
INSERT INTO "memory_contributors" VALUES('6',2);
INSERT INTO "memory_contributors" VALUES('3',3);
CREATE TABLE participants (
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    member TEXT NOT NULL,
    PRIMARY KEY (session, member)
) WITHOUT ROWID;
INSERT INTO "participants" VALUES('agent:coder:subagent:27d389df-4b2c-4ba3-a1b9-713fe3daf9ec','1');
INSERT INTO "participants" VALUES('agent:coder:subagent:c8bb3586-ebe2-43d2-bbbe-90ed7bbbea7a','1');
INSERT INTO "participants" VALUES('agent:main:discord:channel:10','1');
INSERT INTO "participants" VALUES('agent:main:discord:channel:21','1');
INSERT INTO "participants" VALUES('agent:main:discord:channel:24','1');
INSERT INTO "participants" VALUES('agent:main:discord:channel:900','1');
INSERT INTO "participants" VALUES('agent:main:discord:direct:1','1');
INSERT INTO "participants" VALUES('agent:coder:subagent:0fde8358-d6b9-44e1-abe5-38bcee2c1786','2');
INSERT INTO "participants" VALUES('agent:coder:subagent:28f59817-90e4-4a63-87ad-fe2dad18a10b','2');
INSERT INTO "participants" VALUES('agent:coder:subagent:eed48db5-10e1-4651-8262-6c501882e306','2');
INSERT INTO "participants" VALUES('agent:main:discord:channel:20','2');
INSERT INTO "participants" VALUES('agent:main:discord:channel:23','2');
INSERT INTO "participants" VALUES('agent:main:discord:channel:24','2');
INSERT INTO "participants" VALUES('agent:main:discord:channel:25','2');
INSERT INTO "participants" VALUES('agent:coder:subagent:0fde8358-d6b9-44e1-abe5-38bcee2c1786','3');
INSERT INTO "participants" VALUES('agent:coder:subagent:27d389df-4b2c-4ba3-a1b9-713fe3daf9ec','3');
INSERT INTO "participants" VALUES('agent:coder:subagent:28f59817-90e4-4a63-87ad-fe2dad18a10b','3');
INSERT INTO "participants" VALUES('agent:main:discord:channel:21','3');
INSERT INTO "participants" VALUES('agent:main:discord:channel:22','3');
INSERT INTO "participants" VALUES('agent:main:discord:channel:24','3');
INSERT INTO "participants" VALUES('agent:main:discord:channel:25','3');
INSERT INTO "participants" VALUES('agent:main:discord:channel:900','3');
INSERT INTO "participants" VALUES('agent:coder:subagent:0fde8358-d6b9-44e1-abe5-38bcee2c1786','6');
INSERT INTO "participants" VALUES('agent:coder:subagent:28f59817-90e4-4a63-87ad-fe2dad18a10b','6');
INSERT INTO "participants" VALUES('agent:coder:subagent:eed48db5-10e1-4651-8262-6c501882e306','6');
INSERT INTO "participants" VALUES('agent:main:discord:channel:20','6');
INSERT INTO "participants" VALUES('agent:main:discord:channel:24','6');
INSERT INTO "participants" VALUES('agent:main:discord:channel:25','6');
INSERT INTO "participants" VALUES('agent:main:discord:channel:22','9');
CREATE TABLE patches (
    file INTEGER PRIMARY KEY REFERENCES files ON DELETE CASCADE, run TEXT NOT NULL, number INTEGER,
    repo TEXT NOT NULL, base TEXT NOT NULL, onto TEXT NOT NULL, branch TEXT NOT NULL,
    replaces TEXT NOT NULL, workflows TEXT NOT NULL
);
INSERT INTO "patches" VALUES(1,'f6f05cde-da67-4a40-b29b-cbfd1b97d87f',1,'app','9347c5527aa2007bf6b7ea268d4fe296afb901ce','main','threadcrew/run-1-ac471b10','','[]');
CREATE TABLE posts (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    purpose TEXT NOT NULL, priority INTEGER NOT NULL,
    account TEXT NOT NULL, channel TEXT NOT NULL, fallbacks TEXT NOT NULL, post TEXT NOT NULL, opens TEXT,
    session TEXT, run TEXT, due REAL, revision INTEGER NOT NULL, tried TEXT, tried_at REAL NOT NULL,
    message TEXT, by_webhook INTEGER NOT NULL, sent_at REAL NOT NULL, created_at REAL NOT NULL
, member TEXT NOT NULL DEFAULT '', guild TEXT NOT NULL DEFAULT '');
INSERT INTO "posts" VALUES(1,'card',2,'default','10','[]','{"text":""}',NULL,NULL,NULL,NULL,1,NULL,0.0,NULL,0,0.0,1.78108560000004768376e+09,'','5');
INSERT INTO "posts" VALUES(2,'result',3,'default','10','["dm:1"]','{"text":"✅ **#1 coder** · done <@1>\n-# 0s · 2.2k tokens · $0.04\nFIXED\n-# `app.patch` · run #1 · base commit `9347c5527a` · for `app`","buttons":[[{"label":"Open pull request","verb":"publish","target":"1","text":"f6f05cde-da67-4a40-b29b-cbfd1b97d87f","style":"good"}]],"files":[{"name":"app.patch","id":1,"size":226}],"ping":"1","reply_to":"1000"}',NULL,'agent:coder:subagent:c8bb3586-ebe2-43d2-bbbe-90ed7bbbea7a','f6f05cde-da67-4a40-b29b-cbfd1b97d87f',NULL,1,NULL,1.78108560000008201602e+09,'1003',0,1.78108560000008296969e+09,1.78108560000007534024e+09,'1','5');
INSERT INTO "posts" VALUES(3,'notice',3,'default','10','["dm:1"]','{"text": ""}',NULL,NULL,NULL,NULL,2,NULL,1.78108560000009441375e+09,'1005',0,1.78108560000009536741e+09,1.78108560000008869176e+09,'','5');
INSERT INTO "posts" VALUES(4,'notice',3,'default','20','["dm:2"]','{"text": ""}',NULL,'agent:main:discord:channel:20',NULL,NULL,2,NULL,1.78108560000015068059e+09,'1013',0,1.78108560000015163425e+09,1.78108560000013256075e+09,'2','5');
INSERT INTO "posts" VALUES(5,'card',2,'default','20','[]','{"text":""}',NULL,NULL,NULL,NULL,1,NULL,0.0,NULL,0,0.0,1.78108560000014495847e+09,'','5');
INSERT INTO "posts" VALUES(6,'notice',3,'default','20','["dm:2"]','{"text": ""}',NULL,'agent:main:discord:channel:20','3b98440f-1477-4638-b48d-6fc290951515',NULL,2,NULL,1.78108560000020122522e+09,'1014',0,1.78108560000020217902e+09,1.78108560000019550324e+09,'2','5');
INSERT INTO "posts" VALUES(7,'notice',3,'default','20','["dm:6"]','{"text": ""}',NULL,'agent:main:discord:channel:20','57d4a8a1-6924-49cc-a826-1b56ad7386d7',NULL,2,NULL,1.78108560000024032589e+09,'1016',0,1.78108560000024127955e+09,1.7810856000002346039e+09,'6','5');
INSERT INTO "posts" VALUES(8,'notice',3,'default','900','["dm:1"]','{"text": ""}',NULL,'agent:main:discord:channel:900','384ec52b-e73a-4848-af18-14a1ddf40021',NULL,2,NULL,1.78108560000031375877e+09,'1023',0,1.78108560000031471257e+09,1.78108560000030803679e+09,'1','5');
INSERT INTO "posts" VALUES(9,'notice',3,'default','12','[]','{"text": ""}',NULL,'agent:main:discord:direct:1','2b612a92-6a7e-43ca-96f9-a8dfe3099702',NULL,2,NULL,1.7810856000003538131e+09,'1025',0,1.78108560000035476677e+09,1.78108560000034809112e+09,'1','');
INSERT INTO "posts" VALUES(10,'card',3,'default','21','[]','{"text":"▶️ **#1 coder** · running\nANNS-THREAD\n-# `p/coder` · asked <t:1781085600:R>","buttons":[[{"label":"Kill","verb":"kill","target":"34e58ae8-3df3-44fd-9ae2-68ab45416e69","style":"danger"},{"label":"Steer","verb":"steer","target":"34e58ae8-3df3-44fd-9ae2-68ab45416e69"},{"label":"Log","verb":"log","target":"34e58ae8-3df3-44fd-9ae2-68ab45416e69"}]]}',NULL,'agent:coder:subagent:27d389df-4b2c-4ba3-a1b9-713fe3daf9ec','34e58ae8-3df3-44fd-9ae2-68ab45416e69',1.78108560020040917397e+09,8,NULL,1.78108560000037765506e+09,'1027',0,1.78108560000038051605e+09,1.78108560000036525721e+09,'1','5');
INSERT INTO "posts" VALUES(11,'result',3,'default','1027','[]','{"text":"THREAD-RESULT","persona":{"name":"coder"}}',NULL,'agent:coder:subagent:27d389df-4b2c-4ba3-a1b9-713fe3daf9ec','34e58ae8-3df3-44fd-9ae2-68ab45416e69',NULL,1,NULL,1.78108560000042438504e+09,'1028',0,1.7810856000004253387e+09,1.78108560000041198732e+09,'1','5');
INSERT INTO "posts" VALUES(12,'result',3,'default','21','["dm:1"]','{"text":"✅ **#1 coder** · done <@1>\n-# 0s · 1.1k tokens · $0.02 · ANNS-THREAD\nTHREAD-RESULT\n🧵 <#1027>","ping":"1"}',NULL,'agent:coder:subagent:27d389df-4b2c-4ba3-a1b9-713fe3daf9ec','34e58ae8-3df3-44fd-9ae2-68ab45416e69',NULL,1,NULL,1.78108560000042915345e+09,'1029',0,1781085600.00043,1.78108560000041389465e+09,'1','5');
INSERT INTO "posts" VALUES(13,'notice',3,'default','22','["dm:9"]','{"text": ""}',NULL,'agent:main:discord:channel:22','7bd6489d-a463-47e8-97eb-fd07dc4c76b7',NULL,2,NULL,1.78108560000047016144e+09,'1031',0,1.78108560000047111511e+09,1.78108560000046443937e+09,'9','5');
INSERT INTO "posts" VALUES(14,'card',3,'default','23','[]','{"text":"▶️ **#1 coder** · running\nBOBS-WAITING\n-# `p/coder` · asked <t:1781085600:R>","buttons":[[{"label":"Kill","verb":"kill","target":"dc8b78c8-2cc0-4127-aab7-cc6cd444c087","style":"danger"},{"label":"Steer","verb":"steer","target":"dc8b78c8-2cc0-4127-aab7-cc6cd444c087"},{"label":"Log","verb":"log","target":"dc8b78c8-2cc0-4127-aab7-cc6cd444c087"}]]}',NULL,NULL,NULL,1.78108560200050640106e+09,8,NULL,1.78108560000050354004e+09,'1035',0,1.78108560000050640103e+09,1.78108560000049400331e+09,'','5');
INSERT INTO "posts" VALUES(15,'question',3,'default','23','["dm:2"]','{"text":"❓ **#1 coder** asks <@2>\n?","buttons":[[{"label":"yes","verb":"choose","target":"1","text":"0"},{"label":"Other…","verb":"answer","target":"1"}]],"ping":"2"}',NULL,'agent:coder:subagent:0fde8358-d6b9-44e1-abe5-38bcee2c1786','dc8b78c8-2cc0-4127-aab7-cc6cd444c087',NULL,1,NULL,1.78108560000054836269e+09,'1039',0,1.78108560000054931635e+09,1.78108560000053882596e+09,'2','5');
INSERT INTO "posts" VALUES(16,'card',2,'default','25','[]','{"text":""}',NULL,NULL,NULL,NULL,1,NULL,0.0,NULL,0,0.0,1.78108560000060558319e+09,'','5');
INSERT INTO "posts" VALUES(17,'result',0,'default','25','["dm:2"]','{"text":"✅ **#1 coder** · done <@2>\n-# 0s · 1.1k tokens · $0.02\nUNSENT-RESULT","ping":"2","reply_to":"1043"}',NULL,'agent:coder:subagent:28f59817-90e4-4a63-87ad-fe2dad18a10b','a478c936-dfdf-4b10-a5c3-eb1cbff8e108',1.78108560000062370303e+09,0,'✅ **#1 coder** · done <@2>
-# 0s · 1.1k tokens · $0.02
UNSENT-RESULT',1.78108560000063133234e+09,NULL,0,0.0,1.7810856000006246567e+09,'2','5');
CREATE TABLE publications (
    id INTEGER PRIMARY KEY AUTOINCREMENT, patch INTEGER NOT NULL REFERENCES patches ON DELETE CASCADE,
    branch TEXT NOT NULL, run TEXT NOT NULL, question INTEGER, place TEXT NOT NULL, approver TEXT,
    title TEXT NOT NULL, body TEXT NOT NULL, attempts INTEGER NOT NULL, head TEXT NOT NULL, pushed INTEGER NOT NULL,
    number INTEGER, url TEXT NOT NULL, outcome TEXT NOT NULL, created_at REAL NOT NULL
);
INSERT INTO "publications" VALUES(1,1,'threadcrew/run-1-ac471b10','f6f05cde-da67-4a40-b29b-cbfd1b97d87f',NULL,'{"account":"default","channel":"10","name":"dev-talk","guild":"5","guild_name":"My Team"}',NULL,'','',1,'9bfb0f374d0227b709978d5d344cece4d8ec32a2',1,1,'http://127.0.0.1:43621/private/app/pull/1','🔀 Opened a draft pull request in `app` from run #1: <http://127.0.0.1:43621/private/app/pull/1>',1.78108560000008487702e+09);
CREATE TABLE questions (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    run TEXT NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
    key TEXT NOT NULL, approval INTEGER NOT NULL, choices TEXT NOT NULL, expires_at REAL NOT NULL,
    post INTEGER NOT NULL, answer TEXT, closed INTEGER NOT NULL,
    UNIQUE (run, key)
);
INSERT INTO "questions" VALUES(1,'dc8b78c8-2cc0-4127-aab7-cc6cd444c087','1.1',0,'["yes"]',1.78108740000053501133e+09,15,NULL,0);
CREATE TABLE receipts (key BLOB PRIMARY KEY, outcome TEXT NOT NULL, at REAL NOT NULL) WITHOUT ROWID;
INSERT INTO "receipts" VALUES(X'F4EC8F1239533D502BD33FB638D2095B31B7DF72D76DD69DC4E802E4A9A1A784','Added as id 1, next Wed 2026-06-10 12:00 UTC. The asker has been shown that.',1.78108560000013351441e+09);
CREATE TABLE requests (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    place TEXT NOT NULL, member TEXT NOT NULL, message TEXT, attachments TEXT NOT NULL,
    usd REAL NOT NULL, tokens INTEGER NOT NULL, calls INTEGER NOT NULL,
    closed INTEGER NOT NULL, created_at REAL NOT NULL
, unattended INTEGER NOT NULL DEFAULT 0);
INSERT INTO "requests" VALUES(1,'{"account":"default","channel":"10","name":"dev-talk","guild":"5","guild_name":"My Team"}','{"id":"1","name":"ann"}','1000','[]',0.04,2200,2,0,1.78108560000004196169e+09,0);
INSERT INTO "requests" VALUES(2,'{"account":"default","channel":"20","name":"dev-talk","guild":"5","guild_name":"My Team"}','{"id":"2","name":"bob"}','1007','[]',0.06,3300,3,0,1.78108560000010490414e+09,0);
INSERT INTO "requests" VALUES(3,'{"account":"default","channel":"20","name":"dev-talk","guild":"5","guild_name":"My Team"}','{"id":"6","name":"carl"}','1015','[]',0.02,1100,1,0,1.78108560000020980833e+09,0);
INSERT INTO "requests" VALUES(4,'{"account":"default","channel":"900","kind":"forum_post","name":"Help","guild":"5","parent":"40"}','{"id":"1","name":"ann"}','1022','[]',0.02,1100,1,0,1.78108560000028133389e+09,0);
INSERT INTO "requests" VALUES(5,'{"account":"default","channel":"12","kind":"dm"}','{"id":"1","name":"ann"}','1024','[{"name":"dm.txt","size":9,"url":"ANNS-FILE"}]',0.02,1100,1,0,1.78108560000032234188e+09,0);
INSERT INTO "requests" VALUES(6,'{"account":"default","channel":"21","name":"dev-talk","guild":"5","guild_name":"My Team"}','{"id":"1","name":"ann"}','1027','[]',0.02,1100,1,0,1.78108560000035953522e+09,0);
INSERT INTO "requests" VALUES(7,'{"account":"default","channel":"22","name":"dev-talk","guild":"5","guild_name":"My Team"}','{"id":"9","name":"troll"}','1030','[]',0.02,1100,1,0,1.78108560000043773655e+09,0);
INSERT INTO "requests" VALUES(8,'{"account":"default","channel":"23","name":"dev-talk","guild":"5","guild_name":"My Team"}','{"id":"2","name":"bob"}','1035','[]',0.02,1100,1,0,1.78108560000048828119e+09,0);
INSERT INTO "requests" VALUES(9,'{"account":"default","channel":"24","name":"dev-talk","guild":"5","guild_name":"My Team"}','{"id":"1","name":"ann"}','1040','[]',0.0,0,0,0,1.78108560000055694575e+09,0);
INSERT INTO "requests" VALUES(10,'{"account":"default","channel":"24","name":"dev-talk","guild":"5","guild_name":"My Team"}','{"id":"2","name":"bob"}','1042','[]',0.0,0,0,0,1.78108560000058555603e+09,0);
INSERT INTO "requests" VALUES(11,'{"account":"default","channel":"25","name":"dev-talk","guild":"5","guild_name":"My Team"}','{"id":"2","name":"bob"}','1043','[]',0.02,1100,1,0,1.78108560000059986108e+09,0);
CREATE TABLE run_numbers (channel TEXT PRIMARY KEY, last INTEGER NOT NULL) WITHOUT ROWID;
INSERT INTO "run_numbers" VALUES('10',1);
INSERT INTO "run_numbers" VALUES('20',1);
INSERT INTO "run_numbers" VALUES('21',1);
INSERT INTO "run_numbers" VALUES('23',1);
INSERT INTO "run_numbers" VALUES('25',1);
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
    result TEXT NOT NULL, reason TEXT NOT NULL, handed INTEGER NOT NULL, created_at REAL NOT NULL, started_at REAL, running_since REAL, ended_at REAL
, moderated INTEGER NOT NULL DEFAULT 0, unsaid TEXT NOT NULL DEFAULT '[]', said_until INTEGER NOT NULL DEFAULT 0, told TEXT);
INSERT INTO "runs" VALUES(1,'f6f05cde-da67-4a40-b29b-cbfd1b97d87f','quick',1,'agent:coder:subagent:c8bb3586-ebe2-43d2-bbbe-90ed7bbbea7a','agent:main:discord:channel:10','agent:main:discord:channel:10','coder','1','5','10','10',1,NULL,NULL,'','','fix add',1,'done',NULL,0,1,0,2,0,900.0,2.002716064453125e-05,'',0,0,'p/coder',2000,200,0.04,'FIXED','',0,1.78108560000004863743e+09,1.78108560000005245209e+09,NULL,1.78108560000007247925e+09,0,'[]',2,'post');
INSERT INTO "runs" VALUES(2,'3b98440f-1477-4638-b48d-6fc290951515','turn',2,'agent:main:discord:channel:20','agent:main:discord:channel:20','agent:main:discord:channel:20','main','2','5','20','20',NULL,NULL,NULL,'','','BOBS-QUESTION',NULL,'done',NULL,0,2,0,2,1,0.0,6.771087646484375e-05,'',0,0,'p/main',2000,200,0.04,'BOBS-ANSWER','',0,1.78108560000011062625e+09,1.78108560000011348725e+09,NULL,1.78108560000019264225e+09,0,'[]',2,'post');
INSERT INTO "runs" VALUES(3,'aa58cd5f-190e-42d3-b1c8-b92eed06bfd8','background',2,'agent:coder:subagent:eed48db5-10e1-4651-8262-6c501882e306','agent:main:discord:channel:20','agent:main:discord:channel:20','coder','2','5','20','20',1,'3b98440f-1477-4638-b48d-6fc290951515','1.3','','','BOBS-TASK',5,'done',NULL,0,1,0,1,0,900.0,1.71661376953125e-05,'',0,0,'p/coder',1000,100,0.02,'BOBS-RESULT','',1,1.78108560000014591213e+09,1.78108560000015449524e+09,NULL,1.78108560000017166142e+09,0,'[]',1,'parent');
INSERT INTO "runs" VALUES(4,'57d4a8a1-6924-49cc-a826-1b56ad7386d7','turn',3,'agent:main:discord:channel:20','agent:main:discord:channel:20','agent:main:discord:channel:20','main','6','5','20','20',NULL,NULL,NULL,'','','CARLS-QUESTION',NULL,'done',NULL,0,1,0,1,0,0.0,1.430511474609375e-05,'',0,0,'p/main',1000,100,0.02,'an answer','',0,1.78108560000021457674e+09,1.78108560000021743773e+09,NULL,1.78108560000023174278e+09,0,'[]',1,'post');
INSERT INTO "runs" VALUES(5,'384ec52b-e73a-4848-af18-14a1ddf40021','turn',4,'agent:main:discord:channel:900','agent:main:discord:channel:900','agent:main:discord:channel:900','main','1','5','900','900',NULL,NULL,NULL,'','','ANNS-TICKET',NULL,'done',NULL,0,1,0,1,0,0.0,1.52587890625e-05,'',0,0,'p/main',1000,100,0.02,'HELP-ANSWER','',0,1.781085600000287056e+09,1781085600.00029,NULL,1.7810856000003051758e+09,0,'[]',1,'post');
INSERT INTO "runs" VALUES(6,'2b612a92-6a7e-43ca-96f9-a8dfe3099702','turn',5,'agent:main:discord:direct:1','agent:main:discord:direct:1','agent:main:discord:direct:1','main','1','','12','12',NULL,NULL,NULL,'','','ANNS-DM',NULL,'done',NULL,0,1,0,1,0,0.0,1.430511474609375e-05,'',0,0,'p/main',1000,100,0.02,'DM-ANSWER','',0,1.781085600000328064e+09,1.78108560000033092499e+09,NULL,1.78108560000034523013e+09,0,'[]',1,'post');
INSERT INTO "runs" VALUES(7,'34e58ae8-3df3-44fd-9ae2-68ab45416e69','background',6,'agent:coder:subagent:27d389df-4b2c-4ba3-a1b9-713fe3daf9ec','agent:main:discord:channel:21','agent:main:discord:channel:21','coder','1','5','21','21',1,NULL,NULL,'','','ANNS-THREAD',10,'done',NULL,0,1,0,1,0,900.0,1.71661376953125e-05,'',0,0,'p/coder',1000,100,0.02,'THREAD-RESULT','',0,1.781085600000366211e+09,1.78108560000039100644e+09,NULL,1.78108560000040817266e+09,0,'[]',1,'post');
INSERT INTO "runs" VALUES(8,'7bd6489d-a463-47e8-97eb-fd07dc4c76b7','turn',7,'agent:main:discord:channel:22','agent:main:discord:channel:22','agent:main:discord:channel:22','main','9','5','22','22',NULL,NULL,NULL,'','','TROLLS-WORDS',NULL,'done',NULL,0,1,0,1,0,0.0,1.52587890625e-05,'',0,0,'p/main',1000,100,0.02,'no','',0,1.78108560000044345854e+09,1.78108560000044631953e+09,NULL,1.78108560000046157838e+09,0,'[]',1,'post');
INSERT INTO "runs" VALUES(9,'dc8b78c8-2cc0-4127-aab7-cc6cd444c087','background',8,'agent:coder:subagent:0fde8358-d6b9-44e1-abe5-38bcee2c1786','agent:main:discord:channel:23','agent:main:discord:channel:23','coder','2','5','23','23',1,NULL,NULL,'','','BOBS-WAITING',14,'waiting','answer',0,1,0,1,0,900.0,2.6702880859375e-05,'',0,0,'p/coder',1000,100,0.02,'','',0,1.78108560000049495697e+09,1.78108560000050926211e+09,NULL,NULL,0,'[]',1,NULL);
INSERT INTO "runs" VALUES(10,'839c1e26-fc21-4db3-9721-3dc8aba82133','turn',9,'agent:main:discord:channel:24','agent:main:discord:channel:24','agent:main:discord:channel:24','main','1','5','24','24',NULL,NULL,NULL,'','','ANNS-RUNNING',NULL,'running',NULL,0,1,0,0,0,0.0,0.0,'',0,0,'p/main',0,0,0.0,'','',0,1.78108560000056266787e+09,1.78108560000056552886e+09,1.78108560000056552886e+09,NULL,0,'[]',0,NULL);
INSERT INTO "runs" VALUES(11,'76a6eb0a-b9bc-45e5-9e61-e193fc317133','turn',10,'agent:main:discord:channel:24','agent:main:discord:channel:24','agent:main:discord:channel:24','main','2','5','24','24',NULL,NULL,NULL,'','','BOBS-QUEUED',NULL,'queued',NULL,0,0,0,0,0,0.0,0.0,'',0,0,'',0,0,0.0,'','',0,1.78108560000059032435e+09,NULL,NULL,NULL,0,'[]',0,NULL);
INSERT INTO "runs" VALUES(12,'a478c936-dfdf-4b10-a5c3-eb1cbff8e108','quick',11,'agent:coder:subagent:28f59817-90e4-4a63-87ad-fe2dad18a10b','agent:main:discord:channel:25','agent:main:discord:channel:25','coder','2','5','25','25',1,NULL,NULL,'','','BOBS-UNSENT',16,'done',NULL,0,1,0,1,0,900.0,1.1444091796875e-05,'',0,0,'p/coder',1000,100,0.02,'UNSENT-RESULT','',0,1.78108560000060653686e+09,1.78108560000061035152e+09,NULL,1.7810856000006217957e+09,0,'[]',1,'post');
CREATE TABLE schedules (
    id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL, member TEXT NOT NULL, guild TEXT NOT NULL,
    place TEXT NOT NULL, contributors TEXT NOT NULL, task TEXT NOT NULL, agent TEXT NOT NULL, remind INTEGER NOT NULL,
    cron TEXT NOT NULL, zone TEXT NOT NULL, steady INTEGER NOT NULL, due REAL NOT NULL, wake_at REAL,
    planned_at REAL NOT NULL, last_due REAL NOT NULL, paused TEXT NOT NULL, failures INTEGER NOT NULL, run TEXT
);
INSERT INTO "schedules" VALUES(1,'','2','5','{"account":"default","channel":"20","name":"dev-talk","guild":"5","guild_name":"My Team"}','["6"]','BOBS-SCHEDULE about penguins','',0,'','UTC',1,1.78109280000012874605e+09,1.78109280000012874605e+09,1.78108560000013065342e+09,0.0,'',0,NULL);
INSERT INTO "schedules" VALUES(2,'','6','5','{"account":"default","channel":"20","name":"dev-talk","guild":"5","guild_name":"My Team"}','[]','CARLS-REMINDER','',1,'','UTC',1,1.78109640000024795538e+09,1.78109640000024795538e+09,1.781085600000248909e+09,0.0,'',0,NULL);
INSERT INTO "schedules" VALUES(3,'','1','5','{"account":"default","channel":"10","name":"dev-talk","guild":"5","guild_name":"My Team"}','[]','ANNS-REMINDER','',1,'','Europe/Berlin',1,1.78108920000026512146e+09,1.78108920000026512146e+09,1.78108560000026607513e+09,0.0,'',0,NULL);
CREATE TABLE seen (key TEXT PRIMARY KEY, at REAL NOT NULL) WITHOUT ROWID;
INSERT INTO "seen" VALUES('1000',1.78108560000003719324e+09);
INSERT INTO "seen" VALUES('1004',1.78108560000008583068e+09);
INSERT INTO "seen" VALUES('1007:default',1.78108560000010013582e+09);
INSERT INTO "seen" VALUES('1015:default',1.78108560000020504001e+09);
INSERT INTO "seen" VALUES('1017',1.78108560000024509434e+09);
INSERT INTO "seen" VALUES('1018',1.78108560000024986266e+09);
INSERT INTO "seen" VALUES('1019',1.78108560000025939939e+09);
INSERT INTO "seen" VALUES('1020',1.78108560000026226038e+09);
INSERT INTO "seen" VALUES('1021',1.78108560000026702879e+09);
INSERT INTO "seen" VALUES('1022',1.78108560000027656556e+09);
INSERT INTO "seen" VALUES('1024',1.78108560000031757356e+09);
INSERT INTO "seen" VALUES('1026',1781085600.00037);
INSERT INTO "seen" VALUES('1030:default',1.7810856000004329681e+09);
INSERT INTO "seen" VALUES('1032',1.7810856000004739761e+09);
INSERT INTO "seen" VALUES('1033',1.78108560000048065188e+09);
INSERT INTO "seen" VALUES('1034',1.78108560000049781796e+09);
INSERT INTO "seen" VALUES('1036',1.7810856000005235672e+09);
INSERT INTO "seen" VALUES('1040:default',1.78108560000055217743e+09);
INSERT INTO "seen" VALUES('1042:default',1.78108560000058078771e+09);
INSERT INTO "seen" VALUES('1043',1.78108560000059509276e+09);
CREATE TABLE servers (
    guild TEXT PRIMARY KEY,
    paused INTEGER NOT NULL, log_channel TEXT, limits TEXT NOT NULL, blocked TEXT NOT NULL, warned_on TEXT NOT NULL
) WITHOUT ROWID;
INSERT INTO "servers" VALUES('5',0,NULL,'{}','{"9":{"by":"3","at":1781085600.000473}}','{}');
CREATE TABLE sessions (
    key TEXT PRIMARY KEY,
    agent TEXT NOT NULL, place TEXT NOT NULL, depth INTEGER NOT NULL, owner TEXT NOT NULL,
    model TEXT, thinking TEXT, mode TEXT NOT NULL, cleanup TEXT NOT NULL,
    sandboxed INTEGER NOT NULL, closed INTEGER NOT NULL, directory TEXT NOT NULL, memo TEXT NOT NULL,
    thread TEXT, confined_to TEXT, awaits_thread INTEGER NOT NULL, bound_at REAL NOT NULL,
    seen_until TEXT NOT NULL, window_start INTEGER NOT NULL, summary TEXT NOT NULL, touched_at REAL NOT NULL
, model_chosen INTEGER NOT NULL DEFAULT 0, scene TEXT NOT NULL DEFAULT '');
INSERT INTO "sessions" VALUES('agent:main:discord:channel:10','main','{"account":"default","channel":"10","name":"dev-talk","guild":"5","guild_name":"My Team"}',0,'',NULL,NULL,'session','keep',0,0,'fd92e243-4941-4b58-8571-261faf38aa21','{}',NULL,NULL,0,0.0,'',0,'',1.78108560000004386902e+09,0,'');
INSERT INTO "sessions" VALUES('agent:coder:subagent:c8bb3586-ebe2-43d2-bbbe-90ed7bbbea7a','coder','{"account":"default","channel":"10","name":"dev-talk","guild":"5","guild_name":"My Team"}',1,'1','{"primary":"p/coder"}',NULL,'run','keep',0,0,'6782067e-9ef6-4560-97b6-ea7b932bfc49','{"checks out":"yes","repo:app":"yes","sent:app.patch":"35dc711418e60edc7974186bd853c7ab08db843f16e43066417b07a53d8566ba","patch:app.patch":"1"}',NULL,NULL,0,0.0,'1000',0,'',1.78108560000007343292e+09,0,'Server: My Team
Channel: #dev-talk');
INSERT INTO "sessions" VALUES('agent:main:discord:channel:20','main','{"account":"default","channel":"20","name":"dev-talk","guild":"5","guild_name":"My Team"}',0,'',NULL,NULL,'session','keep',0,0,'5ed2b176-1113-4d81-9341-2ee926819c79','{}',NULL,NULL,0,0.0,'1015',0,'',1.78108560000023269658e+09,0,'Server: My Team
Channel: #dev-talk');
INSERT INTO "sessions" VALUES('agent:coder:subagent:eed48db5-10e1-4651-8262-6c501882e306','coder','{"account":"default","channel":"20","name":"dev-talk","guild":"5","guild_name":"My Team"}',1,'2','{"primary":"p/coder"}',NULL,'run','keep',0,0,'ac593d77-850d-442b-bfc7-edc43ce4d30f','{}',NULL,NULL,0,0.0,'1007',0,'',1.78108560000017261508e+09,0,'Server: My Team
Channel: #dev-talk');
INSERT INTO "sessions" VALUES('agent:main:discord:channel:900','main','{"account":"default","channel":"900","kind":"forum_post","name":"Help","guild":"5","parent":"40"}',0,'',NULL,NULL,'session','keep',0,0,'b893d20d-212e-4ed6-982e-cd3447ab2aab','{}',NULL,NULL,0,0.0,'1022',0,'',1.78108560000030612946e+09,0,'Forum post: Help

It opens with:
[Wed 2026-06-10 10:00] ann: ANNS-TICKET');
INSERT INTO "sessions" VALUES('agent:main:discord:direct:1','main','{"account":"default","channel":"12","kind":"dm"}',0,'1',NULL,NULL,'session','keep',0,0,'6fb58c7f-ff2d-462f-93f3-b3fc263968b3','{}',NULL,NULL,0,0.0,'1024',0,'',1.78108560000034618379e+09,0,'A direct message');
INSERT INTO "sessions" VALUES('agent:main:discord:channel:21','main','{"account":"default","channel":"21","name":"dev-talk","guild":"5","guild_name":"My Team"}',0,'',NULL,NULL,'session','keep',0,0,'2baed967-cec4-42eb-aae7-81df00f90672','{}',NULL,NULL,0,0.0,'',0,'',1.78108560000036144255e+09,0,'');
INSERT INTO "sessions" VALUES('agent:coder:subagent:27d389df-4b2c-4ba3-a1b9-713fe3daf9ec','coder','{"account":"default","channel":"21","name":"dev-talk","guild":"5","guild_name":"My Team"}',1,'1','{"primary":"p/coder"}',NULL,'session','keep',0,0,'e3a636f1-3eab-4e76-a939-0f79db45b89b','{}','1027',NULL,0,1.78108560000038719179e+09,'',0,'',1781085600.00041,0,'');
INSERT INTO "sessions" VALUES('agent:main:discord:channel:22','main','{"account":"default","channel":"22","name":"dev-talk","guild":"5","guild_name":"My Team"}',0,'',NULL,NULL,'session','keep',0,0,'eca838ed-f24a-4a76-ba4c-4ecaf2361500','{}',NULL,NULL,0,0.0,'1030',0,'',1.78108560000046253204e+09,0,'Server: My Team
Channel: #dev-talk');
INSERT INTO "sessions" VALUES('agent:main:discord:channel:23','main','{"account":"default","channel":"23","name":"dev-talk","guild":"5","guild_name":"My Team"}',0,'',NULL,NULL,'session','keep',0,0,'97dcca4b-4cc6-44f3-b09d-6517eb4cab0b','{}',NULL,NULL,0,0.0,'',0,'',1.78108560000049018865e+09,0,'');
INSERT INTO "sessions" VALUES('agent:coder:subagent:0fde8358-d6b9-44e1-abe5-38bcee2c1786','coder','{"account":"default","channel":"23","name":"dev-talk","guild":"5","guild_name":"My Team"}',1,'2','{"primary":"p/coder"}',NULL,'run','keep',0,0,'ad6c2220-d79c-4b88-b2db-2fa405a3e8ae','{}',NULL,NULL,0,0.0,'',0,'',1.78108560000049114232e+09,0,'');
INSERT INTO "sessions" VALUES('agent:main:discord:channel:24','main','{"account":"default","channel":"24","name":"dev-talk","guild":"5","guild_name":"My Team"}',0,'',NULL,NULL,'session','keep',0,0,'1ba04e15-075b-4111-87c4-c382eaf30077','{}',NULL,NULL,0,0.0,'1040',0,'',1.78108560000058650969e+09,0,'Server: My Team
Channel: #dev-talk');
INSERT INTO "sessions" VALUES('agent:main:discord:channel:25','main','{"account":"default","channel":"25","name":"dev-talk","guild":"5","guild_name":"My Team"}',0,'',NULL,NULL,'session','keep',0,0,'309efcef-0e15-4cb3-a7f4-d2e8209da5f5','{}',NULL,NULL,0,0.0,'',0,'',1.78108560000060176854e+09,0,'');
INSERT INTO "sessions" VALUES('agent:coder:subagent:28f59817-90e4-4a63-87ad-fe2dad18a10b','coder','{"account":"default","channel":"25","name":"dev-talk","guild":"5","guild_name":"My Team"}',1,'2','{"primary":"p/coder"}',NULL,'run','keep',0,0,'28a8d3a4-f7dd-4097-b3ff-80261dff48f6','{}',NULL,NULL,0,0.0,'1043',0,'',1.78108560000062274937e+09,0,'Server: My Team
Channel: #dev-talk');
CREATE TABLE spend (
    day TEXT NOT NULL, guild TEXT NOT NULL, member TEXT NOT NULL, agent TEXT NOT NULL,
    model TEXT NOT NULL DEFAULT '', channel TEXT NOT NULL DEFAULT '', pool TEXT NOT NULL DEFAULT '',
    usd REAL NOT NULL, tokens INTEGER NOT NULL, calls INTEGER NOT NULL,
    PRIMARY KEY (day, guild, member, agent, model, channel, pool)
) WITHOUT ROWID;
INSERT INTO "spend" VALUES('2026-06-10','','1','main','p/main','12','',0.02,1100,1);
INSERT INTO "spend" VALUES('2026-06-10','5','1','coder','p/coder','10','',0.04,2200,2);
INSERT INTO "spend" VALUES('2026-06-10','5','1','coder','p/coder','21','',0.02,1100,1);
INSERT INTO "spend" VALUES('2026-06-10','5','1','main','p/main','40','',0.02,1100,1);
INSERT INTO "spend" VALUES('2026-06-10','5','2','coder','p/coder','20','',0.02,1100,1);
INSERT INTO "spend" VALUES('2026-06-10','5','2','coder','p/coder','23','',0.02,1100,1);
INSERT INTO "spend" VALUES('2026-06-10','5','2','coder','p/coder','25','',0.02,1100,1);
INSERT INTO "spend" VALUES('2026-06-10','5','2','main','p/main','20','',0.04,2200,2);
INSERT INTO "spend" VALUES('2026-06-10','5','6','main','p/main','20','',0.02,1100,1);
INSERT INTO "spend" VALUES('2026-06-10','5','9','main','p/main','22','',0.02,1100,1);
CREATE TABLE steps (
    run TEXT PRIMARY KEY REFERENCES runs (id) ON DELETE CASCADE,
    reply TEXT NOT NULL);
INSERT INTO "steps" VALUES('dc8b78c8-2cc0-4127-aab7-cc6cd444c087','{"role":"assistant","calls":[{"id":"call1037","name":"message","arguments":"{\"action\": \"read\", \"channelId\": \"20\"}"},{"id":"call1038","name":"ask_user","arguments":"{\"question\": \"?\", \"choices\": [\"yes\"]}"}]}');
CREATE TABLE tickets (
    id TEXT PRIMARY KEY, opening TEXT NOT NULL, channel TEXT NOT NULL, guild TEXT NOT NULL, author TEXT NOT NULL,
    silent INTEGER NOT NULL, escalated INTEGER NOT NULL, solved INTEGER NOT NULL, touched_at REAL NOT NULL
);
INSERT INTO "tickets" VALUES('900','1022','900','5','1',0,0,0,1.7810856000002756119e+09);
CREATE TABLE transcript (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    run TEXT, message TEXT NOT NULL, created_at REAL NOT NULL
);
INSERT INTO "transcript" VALUES(1,'agent:coder:subagent:c8bb3586-ebe2-43d2-bbbe-90ed7bbbea7a','f6f05cde-da67-4a40-b29b-cbfd1b97d87f','{"role":"user","text":"<crew:place>\nServer: My Team\nChannel: #dev-talk\n</crew:place>\n\nfix add\n\n<crew:asked_by at=\"Wed 2026-06-10 10:00 UTC\">\nann\n</crew:asked_by>"}',1.78108560000005531308e+09);
INSERT INTO "transcript" VALUES(2,'agent:coder:subagent:c8bb3586-ebe2-43d2-bbbe-90ed7bbbea7a','f6f05cde-da67-4a40-b29b-cbfd1b97d87f','{"role":"assistant","calls":[{"id":"call1001","name":"checkout","arguments":"{\"repo\": \"app\", \"ref\": null}"},{"id":"call1002","name":"edit","arguments":"{\"path\": \"app/calc.py\", \"oldText\": \"a - b\", \"newText\": \"a + b\"}"}]}',1.78108560000006198881e+09);
INSERT INTO "transcript" VALUES(3,'agent:coder:subagent:c8bb3586-ebe2-43d2-bbbe-90ed7bbbea7a','f6f05cde-da67-4a40-b29b-cbfd1b97d87f','{"role":"tool","text":"Checked out app in app/ at 9347c55 Add calc.py, test.sh\nNo set-up ran.\nTop level: .gitignore, README, calc.py, test.sh","call_id":"call1001"}',1.78108560000006294248e+09);
INSERT INTO "transcript" VALUES(4,'agent:coder:subagent:c8bb3586-ebe2-43d2-bbbe-90ed7bbbea7a','f6f05cde-da67-4a40-b29b-cbfd1b97d87f','{"role":"tool","text":"Edited app/calc.py at line 2.","call_id":"call1002"}',1.78108560000006389614e+09);
INSERT INTO "transcript" VALUES(5,'agent:coder:subagent:c8bb3586-ebe2-43d2-bbbe-90ed7bbbea7a','f6f05cde-da67-4a40-b29b-cbfd1b97d87f','{"role":"assistant","text":"FIXED"}',1.78108560000007152559e+09);
INSERT INTO "transcript" VALUES(6,'agent:main:discord:channel:20','3b98440f-1477-4638-b48d-6fc290951515','{"role":"user","text":"<crew:place>\nServer: My Team\nChannel: #dev-talk\n</crew:place>\n\n<crew:recent_messages>\n[Wed 2026-06-10 10:00] carl: CARLS-CHAT about penguins\n</crew:recent_messages>\n\n[Wed 2026-06-10 10:00 UTC] bob: BOBS-QUESTION"}',1.78108560000012111669e+09);
INSERT INTO "transcript" VALUES(7,'agent:coder:subagent:eed48db5-10e1-4651-8262-6c501882e306',NULL,'{"role":"user","text":"<crew:place>\nServer: My Team\nChannel: #dev-talk\n</crew:place>\n\n<crew:recent_messages>\n[Wed 2026-06-10 10:00] carl: CARLS-CHAT about penguins\n</crew:recent_messages>\n\n[Wed 2026-06-10 10:00 UTC] bob: BOBS-QUESTION"}',1.78108560000014209748e+09);
INSERT INTO "transcript" VALUES(8,'agent:coder:subagent:eed48db5-10e1-4651-8262-6c501882e306','aa58cd5f-190e-42d3-b1c8-b92eed06bfd8','{"role":"user","text":"BOBS-TASK\n\n<crew:asked_by at=\"Wed 2026-06-10 10:00 UTC\">\nbob\n</crew:asked_by>"}',1.78108560000015735623e+09);
INSERT INTO "transcript" VALUES(9,'agent:main:discord:channel:20','3b98440f-1477-4638-b48d-6fc290951515','{"role":"assistant","calls":[{"id":"call1008","name":"write","arguments":"{\"path\": \"bob.txt\", \"content\": \"BOBS-FILE\"}"},{"id":"call1009","name":"memory_save","arguments":"{\"text\": \"BOBS-MEMORY of penguins\"}"},{"id":"call1010","name":"cron","arguments":"{\"action\": \"add\", \"task\": \"BOBS-SCHEDULE about penguins\", \"inSeconds\": 7200}"},{"id":"call1011","name":"sessions_spawn","arguments":"{\"task\": \"BOBS-TASK\", \"agentId\": \"coder\", \"context\": \"fork\"}"},{"id":"call1012","name":"sessions_yield","arguments":"{}"}]}',1.78108560000016117102e+09);
INSERT INTO "transcript" VALUES(10,'agent:main:discord:channel:20','3b98440f-1477-4638-b48d-6fc290951515','{"role":"tool","text":"Wrote 9 bytes to bob.txt.","call_id":"call1008"}',1.78108560000016212469e+09);
INSERT INTO "transcript" VALUES(11,'agent:main:discord:channel:20','3b98440f-1477-4638-b48d-6fc290951515','{"role":"tool","text":"Saved as memory 1.","call_id":"call1009"}',1.78108560000016307835e+09);
INSERT INTO "transcript" VALUES(12,'agent:main:discord:channel:20','3b98440f-1477-4638-b48d-6fc290951515','{"role":"tool","text":"Added as id 1, next Wed 2026-06-10 12:00 UTC. The asker has been shown that.","call_id":"call1010"}',1.78108560000016403201e+09);
INSERT INTO "transcript" VALUES(13,'agent:main:discord:channel:20','3b98440f-1477-4638-b48d-6fc290951515','{"role":"tool","text":"{\"status\": \"accepted\", \"runId\": \"aa58cd5f-190e-42d3-b1c8-b92eed06bfd8\", \"childSessionKey\": \"agent:coder:subagent:eed48db5-10e1-4651-8262-6c501882e306\", \"number\": 1}","call_id":"call1011"}',1.78108560000016498568e+09);
INSERT INTO "transcript" VALUES(14,'agent:main:discord:channel:20','3b98440f-1477-4638-b48d-6fc290951515','{"role":"tool","text":"{\"status\": \"yielded\"}","call_id":"call1012"}',1.78108560000016593934e+09);
INSERT INTO "transcript" VALUES(15,'agent:coder:subagent:eed48db5-10e1-4651-8262-6c501882e306','aa58cd5f-190e-42d3-b1c8-b92eed06bfd8','{"role":"assistant","text":"BOBS-RESULT"}',1.78108560000017070775e+09);
INSERT INTO "transcript" VALUES(16,'agent:main:discord:channel:20','3b98440f-1477-4638-b48d-6fc290951515','{"role":"user","text":"<crew:outcome run=\"#1\" agent=\"coder\" status=\"done\" task=\"BOBS-TASK\">\nBOBS-RESULT\n</crew:outcome>\n\nNobody has seen these outcomes. If the request needs a further step, do it now, or spawn it with any `files` it needs and yield again. Otherwise answer with the results themselves: your answer is posted in their place, and their files go with it."}',1.7810856000001850128e+09);
INSERT INTO "transcript" VALUES(17,'agent:main:discord:channel:20','3b98440f-1477-4638-b48d-6fc290951515','{"role":"assistant","text":"BOBS-ANSWER"}',1.78108560000019168858e+09);
INSERT INTO "transcript" VALUES(18,'agent:main:discord:channel:20','57d4a8a1-6924-49cc-a826-1b56ad7386d7','{"role":"user","text":"[Wed 2026-06-10 10:00 UTC] carl: CARLS-QUESTION"}',1.78108560000022411347e+09);
INSERT INTO "transcript" VALUES(19,'agent:main:discord:channel:20','57d4a8a1-6924-49cc-a826-1b56ad7386d7','{"role":"assistant","text":"an answer"}',1.78108560000023078912e+09);
INSERT INTO "transcript" VALUES(20,'agent:main:discord:channel:900','384ec52b-e73a-4848-af18-14a1ddf40021','{"role":"user","text":"<crew:place>\nForum post: Help\n</crew:place>\n\n[Wed 2026-06-10 10:00 UTC] ann: ANNS-TICKET"}',1.78108560000029754639e+09);
INSERT INTO "transcript" VALUES(21,'agent:main:discord:channel:900','384ec52b-e73a-4848-af18-14a1ddf40021','{"role":"assistant","text":"HELP-ANSWER"}',1.78108560000030422213e+09);
INSERT INTO "transcript" VALUES(22,'agent:main:discord:direct:1','2b612a92-6a7e-43ca-96f9-a8dfe3099702','{"role":"user","text":"<crew:place>\nA direct message\n</crew:place>\n\n[Wed 2026-06-10 10:00 UTC] ann: ANNS-DM\n\n<crew:file name=\"dm.txt\">\nSaved as dm.txt in your working directory. Its content:\nANNS-FILE\n</crew:file>"}',1.78108560000033760073e+09);
INSERT INTO "transcript" VALUES(23,'agent:main:discord:direct:1','2b612a92-6a7e-43ca-96f9-a8dfe3099702','{"role":"assistant","text":"DM-ANSWER"}',1.78108560000034427638e+09);
INSERT INTO "transcript" VALUES(24,'agent:coder:subagent:27d389df-4b2c-4ba3-a1b9-713fe3daf9ec','34e58ae8-3df3-44fd-9ae2-68ab45416e69','{"role":"user","text":"ANNS-THREAD\n\n<crew:asked_by at=\"Wed 2026-06-10 10:00 UTC\">\nann\n</crew:asked_by>"}',1.78108560000039672856e+09);
INSERT INTO "transcript" VALUES(25,'agent:coder:subagent:27d389df-4b2c-4ba3-a1b9-713fe3daf9ec','34e58ae8-3df3-44fd-9ae2-68ab45416e69','{"role":"assistant","text":"THREAD-RESULT"}',1.781085600000407219e+09);
INSERT INTO "transcript" VALUES(26,'agent:main:discord:channel:22','7bd6489d-a463-47e8-97eb-fd07dc4c76b7','{"role":"user","text":"<crew:place>\nServer: My Team\nChannel: #dev-talk\n</crew:place>\n\n[Wed 2026-06-10 10:00 UTC] troll: TROLLS-WORDS"}',1.78108560000045394898e+09);
INSERT INTO "transcript" VALUES(27,'agent:main:discord:channel:22','7bd6489d-a463-47e8-97eb-fd07dc4c76b7','{"role":"assistant","text":"no"}',1.78108560000046062471e+09);
INSERT INTO "transcript" VALUES(28,'agent:coder:subagent:0fde8358-d6b9-44e1-abe5-38bcee2c1786','dc8b78c8-2cc0-4127-aab7-cc6cd444c087','{"role":"user","text":"BOBS-WAITING\n\n<crew:asked_by at=\"Wed 2026-06-10 10:00 UTC\">\nbob\n</crew:asked_by>"}',1.78108560000051307677e+09);
INSERT INTO "transcript" VALUES(29,'agent:main:discord:channel:24','839c1e26-fc21-4db3-9721-3dc8aba82133','{"role":"user","text":"<crew:place>\nServer: My Team\nChannel: #dev-talk\n</crew:place>\n\n[Wed 2026-06-10 10:00 UTC] ann: ANNS-RUNNING"}',1.78108560000057315831e+09);
INSERT INTO "transcript" VALUES(30,'agent:coder:subagent:28f59817-90e4-4a63-87ad-fe2dad18a10b','a478c936-dfdf-4b10-a5c3-eb1cbff8e108','{"role":"user","text":"<crew:place>\nServer: My Team\nChannel: #dev-talk\n</crew:place>\n\nBOBS-UNSENT\n\n<crew:asked_by at=\"Wed 2026-06-10 10:00 UTC\">\nbob\n</crew:asked_by>"}',1.7810856000006141663e+09);
INSERT INTO "transcript" VALUES(31,'agent:coder:subagent:28f59817-90e4-4a63-87ad-fe2dad18a10b','a478c936-dfdf-4b10-a5c3-eb1cbff8e108','{"role":"assistant","text":"UNSENT-RESULT"}',1.78108560000062084195e+09);
CREATE TABLE trash (directory TEXT PRIMARY KEY, memo TEXT NOT NULL, members TEXT NOT NULL DEFAULT '[]') WITHOUT ROWID;
CREATE TABLE zones (member TEXT PRIMARY KEY, zone TEXT NOT NULL) WITHOUT ROWID;
INSERT INTO "zones" VALUES('1','Europe/Berlin');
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
CREATE INDEX requests_by_member ON requests (json_extract(member, '$.id'));
CREATE INDEX files_on_disk ON files (path) WHERE path IS NOT NULL;
CREATE INDEX posted_notices ON posts (id) WHERE purpose = 'notice' AND due IS NULL AND post != '{"text": ""}';
CREATE INDEX participants_by_member ON participants (member);
CREATE INDEX spend_by_member ON spend (day, member);
CREATE INDEX forgettings_by_member ON forgettings (member);
CREATE INDEX memories_by_owner ON memories (scope, owner);
CREATE INDEX memories_by_author ON memories (author, guild);
CREATE INDEX memories_by_guild ON memories (guild);
CREATE INDEX contributors_by_memory ON memory_contributors (memory);
CREATE INDEX footnotes_by_run ON footnotes (run);
CREATE INDEX tickets_by_author ON tickets (author, channel);
CREATE INDEX tickets_by_age ON tickets (touched_at);
CREATE INDEX publications_by_patch ON publications (patch);
CREATE INDEX publications_by_branch ON publications (branch);
CREATE INDEX publications_by_question ON publications (question) WHERE question IS NOT NULL;
CREATE INDEX owed_publications ON publications (id) WHERE approver IS NOT NULL;
CREATE INDEX schedules_by_waking ON schedules (wake_at) WHERE wake_at IS NOT NULL;
CREATE INDEX schedules_by_planning ON schedules (planned_at) WHERE cron != '';
CREATE INDEX schedules_by_member ON schedules (member);
CREATE INDEX schedules_by_guild ON schedules (guild);
CREATE INDEX schedules_by_run ON schedules (run) WHERE run IS NOT NULL;
CREATE INDEX schedules_that_quote ON schedules (contributors) WHERE contributors != '[]';
CREATE INDEX receipts_by_age ON receipts (at);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('requests',11);
INSERT INTO "sqlite_sequence" VALUES('posts',17);
INSERT INTO "sqlite_sequence" VALUES('inbox',17);
INSERT INTO "sqlite_sequence" VALUES('transcript',31);
INSERT INTO "sqlite_sequence" VALUES('files',1);
INSERT INTO "sqlite_sequence" VALUES('publications',1);
INSERT INTO "sqlite_sequence" VALUES('memories',3);
INSERT INTO "sqlite_sequence" VALUES('schedules',3);
INSERT INTO "sqlite_sequence" VALUES('forgettings',2);
INSERT INTO "sqlite_sequence" VALUES('questions',1);
COMMIT;
PRAGMA user_version = 2;
CREATE TEMP VIEW work_files (path, content) AS VALUES ('work/5ed2b176-1113-4d81-9341-2ee926819c79/files/bob.txt', 'BOBS-FILE'), ('work/6fb58c7f-ff2d-462f-93f3-b3fc263968b3/files/dm.txt', 'ANNS-FILE');
