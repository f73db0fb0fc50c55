-- A journal of format 1. Every later release must open it.
PRAGMA user_version = 1;
CREATE TABLE scheduler (identity INTEGER NOT NULL, last_job INTEGER NOT NULL);
CREATE TABLE jobs (id INTEGER PRIMARY KEY, record TEXT NOT NULL, sealed BLOB);
CREATE TABLE events (job INTEGER, number INTEGER, event TEXT NOT NULL, PRIMARY KEY (job, number)) WITHOUT ROWID;
INSERT INTO scheduler VALUES (1234, 5);
INSERT INTO jobs VALUES (4, '{"kind":"train","spec":{"data":["/data"],"label":["y"],"model":"m.ubj","rounds":1,"wait":30000},"has_secrets":false,"state":"done","token":"00ff","submitted_ms":1798000000000,"ended_ms":1798000001000,"workers":0,"model":7,"kept":{},"phases":{"train":1.0},"blobs":[7]}', NULL);
INSERT INTO jobs VALUES (5, '{"kind":"generate","spec":{"out":"made","rows":100,"features":3,"seed":0,"wait":30000},"has_secrets":false,"state":"running","token":"01ff","submitted_ms":1798000002000,"ended_ms":0,"workers":1,"model":0,"uploads":{},"kept":{},"phases":{},"blobs":[]}', NULL);
INSERT INTO events VALUES (4, 0, '{"event":"done","job":4,"rows":9,"features":2,"rounds":1,"metrics":{},"workers":[],"phases":{"train":1.0},"seconds":1.0}');
INSERT INTO events VALUES (5, 0, '{"event":"phase","job":5,"phase":"write","seconds":0.0}');
