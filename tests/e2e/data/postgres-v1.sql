-- The schema at format version 1, without its keys. Never edit it.
SELECT pg_catalog.set_config('search_path', '', false);
CREATE SCHEMA toolgate;
CREATE FUNCTION toolgate.count_artifact() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'toolgate'
    AS $$ BEGIN
    INSERT INTO artifact_usage AS u VALUES (coalesce(new.principal, old.principal), coalesce(new.bytes, -old.bytes))
        ON CONFLICT (principal) DO UPDATE SET bytes = u.bytes + excluded.bytes;
    RETURN NULL;
END $$;
CREATE FUNCTION toolgate.now_us() RETURNS bigint
    LANGUAGE sql
    AS $$ SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::BIGINT $$;
CREATE TABLE toolgate.approvals (
    id text NOT NULL COLLATE pg_catalog."C",
    principal text NOT NULL,
    run text NOT NULL,
    tool text NOT NULL,
    schema_hash text NOT NULL,
    call_hash text NOT NULL,
    rules text NOT NULL,
    operator boolean NOT NULL,
    reason text NOT NULL,
    arguments text NOT NULL,
    nonce text NOT NULL,
    requested_at bigint NOT NULL,
    expires_at bigint NOT NULL,
    ruling text,
    decided_by text,
    by_user boolean NOT NULL,
    spent boolean NOT NULL
);
CREATE TABLE toolgate.artifact_usage (
    principal text NOT NULL,
    bytes bigint NOT NULL
);
CREATE TABLE toolgate.artifacts (
    id text NOT NULL,
    principal text NOT NULL,
    tool text NOT NULL,
    bytes bigint NOT NULL,
    expires_at bigint NOT NULL,
    contents text
);
CREATE TABLE toolgate.chains (
    chain bigint NOT NULL,
    seq bigint NOT NULL,
    hash bytea NOT NULL
)
WITH (fillfactor='20');
CREATE TABLE toolgate.checkpoints (
    run text NOT NULL,
    principal text NOT NULL,
    place text NOT NULL,
    report text,
    data text,
    expires_at bigint NOT NULL
);
CREATE TABLE toolgate.counters (
    key text NOT NULL,
    count bigint NOT NULL,
    mark bigint NOT NULL,
    expires_at bigint NOT NULL
)
WITH (fillfactor='70');
CREATE TABLE toolgate.doubts (
    id text NOT NULL COLLATE pg_catalog."C",
    root text NOT NULL,
    fingerprint text,
    since bigint NOT NULL
);
CREATE TABLE toolgate.ended_sessions (
    id text NOT NULL,
    expires_at bigint NOT NULL
);
CREATE TABLE toolgate.entries (
    seq bigint NOT NULL,
    kind text NOT NULL,
    owner text NOT NULL,
    written_at bigint NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    started_at bigint,
    run text COLLATE pg_catalog."C",
    step bigint,
    principal text COLLATE pg_catalog."C",
    client text,
    tool text COLLATE pg_catalog."C",
    state text COLLATE pg_catalog."C",
    code text COLLATE pg_catalog."C",
    arguments text,
    detail text NOT NULL,
    hash bytea NOT NULL,
    duration_us bigint,
    is_resolved boolean NOT NULL,
    chain bigint NOT NULL
);
CREATE TABLE toolgate.format (
    version bigint NOT NULL
);
CREATE TABLE toolgate.homes (
    subject text NOT NULL,
    owner text NOT NULL,
    keeper text,
    expires_at bigint NOT NULL
);
CREATE TABLE toolgate.idempotency_keys (
    key text NOT NULL,
    call_hash text NOT NULL,
    id text NOT NULL,
    state text NOT NULL,
    result text,
    fallback text,
    expires_at bigint NOT NULL
);
CREATE TABLE toolgate.keys (
    name text NOT NULL,
    secret bytea NOT NULL
);
CREATE TABLE toolgate.labels (
    principal text NOT NULL,
    run text NOT NULL,
    label text NOT NULL,
    since bigint NOT NULL,
    expires_at bigint NOT NULL
)
WITH (fillfactor='70');
CREATE TABLE toolgate.open_calls (
    id text NOT NULL COLLATE pg_catalog."C",
    owner text NOT NULL,
    fingerprint text
);
CREATE TABLE toolgate.owners (
    id text NOT NULL,
    lease bigint NOT NULL,
    seen_at bigint NOT NULL,
    written bigint DEFAULT 0 NOT NULL,
    address text
)
WITH (fillfactor='20');
CREATE TABLE toolgate.runs (
    principal text NOT NULL COLLATE pg_catalog."C",
    run text NOT NULL COLLATE pg_catalog."C",
    implicit boolean NOT NULL,
    steps bigint NOT NULL,
    active_at bigint NOT NULL
)
WITH (fillfactor='70');
CREATE TABLE toolgate.shown (
    namespace text NOT NULL,
    item text NOT NULL,
    hash text NOT NULL
);
CREATE TABLE toolgate.suspensions (
    kind text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    by text NOT NULL,
    reason text
);
COPY toolgate.approvals (id, principal, run, tool, schema_hash, call_hash, rules, operator, reason, arguments, nonce, requested_at, expires_at, ruling, decided_by, by_user, spent) FROM stdin;
\.
COPY toolgate.artifact_usage (principal, bytes) FROM stdin;
\.
COPY toolgate.artifacts (id, principal, tool, bytes, expires_at, contents) FROM stdin;
\.
COPY toolgate.chains (chain, seq, hash) FROM stdin;
0	0	\\x0000000000000000000000000000000000000000000000000000000000000000
2	0	\\xcd04a4754498e06db5a13c5f371f1f04ff6d2470f24aa9bd886540e5dce77f70
3	0	\\xd5688a52d55a02ec4aea5ec1eadfffe1c9e0ee6a4ddbe2377f98326d42dfc975
4	0	\\x8005f02d43fa06e7d0585fb64c961d57e318b27a145c857bcd3a6bdb413ff7fc
5	0	\\x5dee4dd60ff8d0ba9900fe91e90e0dcf65f0570d42c431f727d0300dd70dc431
6	0	\\x14ac577cdb2ef6d986078b4054cc9893a9a14a16dbb0d8f37b89167c1f1aacdf
7	0	\\xa3eb8db89fc5123ccfd49585059f292bc40a1c0d550b860f24f84efb4760fbf2
8	0	\\x4c0e071832d527694adea57b50dd7b2164c2a47c02940dcf26fa07c44d6d222a
9	0	\\x5924513516a5993435ec4a240610304aca7d4acf1f2de5ce6812a8c43610c6e6
10	0	\\x8d85f8467240628a94819b26bee26e3a9b2804334c63482deacec8d64ab4e1e7
11	0	\\x0b5000b73a53f0916c93c68f4b9b6ba8af5a10978634ae4f2237e1f3fbe324fa
12	0	\\xd27a8d9a8d38c7a37c922450a7a1961f138abfa25f5da3df2b972820715fa5ae
13	0	\\x1f5edc6f1efb165d45a654798d4baaa50e3b4d24182913aef5110a15580ebaad
14	0	\\x76b1ff1a6cb1b23738647eb1ea40d8f14b037285e457214aab335874feb6e79e
15	0	\\xe66c57014a6156061ae669809ec5d735e484e8fcfd540e110c9b04f84c0b4504
16	0	\\x998e907bfbb34f71c66b6dc6c40fe98ca6d2d5a29755bc5a04824c36082a61d1
17	0	\\xa348621a527709a7d3a71eec18de7bb281a01af97f06fe463c87d0de5c437f75
18	0	\\x5bc67471c189d78c76461dcab6141a733bdab3799d1d69e0c419119c92e82b3d
1	5	\\x6ca385f61c77d6f01b53f324c69bbe9734eb0ff273fc4463f333e648745a2f3c
19	0	\\x1b8d0103e3a8d9ce8bda3bff71225be4b5bb18830466ae94f517321b7ecc6f94
20	0	\\x22a264ee63bc826a6df778800a62ca8f7033d50f14c7c738ece23b505f2bf3c4
21	0	\\xe85f440b865d705e30c4e50635ffb8880ca03b3c54f294deb577b800bbd96de9
22	0	\\x7a42e3892368f826928202014a6ca95a3d8d846df25088da80018663edf96b1c
23	0	\\xaed2b8245fdc8acc45eda51abc7d07e612c25f05cadd1579f3474f0bf1f6bdc6
24	0	\\xb16efe34e810d8f791443efa2519fea699857cb8bcbf93f69f6eea4163753333
25	0	\\x561f627b4213258dc8863498bb9b07c904c3c65a78c1a36bca329154d1ded213
26	0	\\x1209fe3bc3497e47376dfbd9df0600a17c63384c85f859671956d8289e5a0be8
27	0	\\x42f28a46039f894d3a0179d090851ba795ef081ae128cf54ee4e496d3453244d
28	0	\\x1d7968ffc995d6a495071668f4a957bed35c6ef912f62c667e5cb535cb2bbb1e
29	0	\\x539b4c4c41a13f1f0452f5a35a6743c4212946f7f32ded28a7d9fdb17672cb54
30	0	\\x48a97e421546f8d4cae1cf88c51a459a8c10a88442eed63643dd263cef880c1c
31	0	\\x1664a6e0ea12d234b4911d011800bb0f8c1101a0f9a49a91ee6e2493e34d8e7b
32	0	\\x707d56f1f282aee234577e650bea2e7b18bb6131a499582be18876aba99d4b60
33	0	\\xea676268c71eb961cae5f1a68dc8717be7d1bcb40517e72a5f910ebd76c2bc21
34	0	\\x4d75f61869104baa4ccff5be73311be9bdd6cc31779301dfc699479403c8a786
35	0	\\x0764c726a72f8e1d245f332a1d022fffdada0c4cb2a016886e4b33b66cb9a53f
36	0	\\xaa2c9c9d7bebc4b1665647aaaf6b028742ba8fabfcd5636643ec69849dac3054
37	0	\\x309a9481e459e8ea01c7a08ac3fe34bac4438189cd70104663963c4f42c6957f
38	0	\\xe9a5f5201eb3c3c856e0a224527af5ac7eb1767fb1aff9bd53ba41a60cde9785
39	0	\\xa8f367490dc152cfb61a4e64005fbab621425de4c265530ebcd4b2f3ce635b65
40	0	\\x6a339ff6defc6e73cf17dea3ea81f41e8bec092b4ced841a6c10732c0402a727
41	0	\\xfc1a47a4b962599b89839d0febe02918e25c37e2fe96c54f2b7a6baceab5c0bd
42	0	\\xa6bb133cb1e3638ad7b8a3ff0539668e9e56f9b850ef1b2a810f5422eaa6c323
43	0	\\x0db5549dd341d8a11a21a653574f960b92e8bef366b66b340cddda33fc9dad14
44	0	\\x45fff65563e17379eda2d9b8669b9a74fa206a5bc89db9464c8552e62ac9059e
45	0	\\x220b2f8d3e09ffab8feb349a5a0876dcf3325fa0a91514839622d2aca8159041
46	0	\\x974d104c2634afb7a29fa96e7197ab32737d798ae5007256f7d3d0b7d167e79b
47	0	\\x05e61d6c50e7b275661df1d1945ef1ef0c48e0912a0248f81edecd71d1a415a8
48	0	\\x1341e8c9a34cb8e87513243dd7666d8f48802e318d5d16789c3c0069c19b57c8
49	0	\\x72ee4a60f2d705b3f39855c65a692f18fe45f4e085cf503d8a9b630a37b6e692
50	0	\\x7acbf1ccd5fa5f92b2127e1b93d77c212a0f44fc6acbaba7d7b53d1904b1bf44
51	0	\\x5e01968a2c66ab2a0fb7f52e241c75f12b4b981e26c5390285a636352842fca9
52	0	\\x948c7b26c730ea4a849c9bc10a0cd941503753c8b6e548a6ec43dd00a3162ff3
53	0	\\xa36447e6a52a3eb0df0e9de2ff36c8617bb7df1a3f6446056a861cd483da2173
54	0	\\x69cdab7de3b4c27dd1969357b39c284535ccacba7bd2c17c46a413059abb67f1
55	0	\\xc6efe5e70ce84038af15729f7a65dfc9842f9f8784dfa68c902ff43fa3a6f6c1
56	0	\\xf08533ddeeda991622a71d5def2f6c8f7c2e275269acaefaa18af3ed638d69a2
57	0	\\xc8588f3d546814a4cf78ea1bd5d544de310438a05a1d657bb03ea60fdb2d83bd
58	0	\\x354381cb30da9b722459680f5b2bd9fe405a31cfbb5751a1f5bd9034ba369918
59	0	\\xacde6b7ceced44c3eed3e60b8d5d134bb6ead52c4cc274acaf6b10cc1bae3036
60	0	\\xd3acbee208db03263a380e43a98c8f174e4cbf780829adc7cc4e7254a9200c52
61	0	\\x68d1d79f8a4f4d308d6415c0044bef64ee2d3d53ccdcf4494845aaefb208e592
62	0	\\xaeebc4b5e0c40cd355fef6a7b42d8e9ea4f0d3195f60c5d384df43cb755b1d57
63	0	\\x0051cfd064ea4a91086438ce7f6b3d21ca62d76ee264a63f3692e57cda89cd6e
64	0	\\x3f710ac088db33363087de2b9a657541fe5447821debaa9fe5cbd538eb1a5f29
\.
COPY toolgate.checkpoints (run, principal, place, report, data, expires_at) FROM stdin;
\.
COPY toolgate.counters (key, count, mark, expires_at) FROM stdin;
l\nlocal\n\n\n1/day	1	1798318858899901	1798405258899901
\.
COPY toolgate.doubts (id, root, fingerprint, since) FROM stdin;
01MAT2G8Q4357N56XWB2EY1K9X	01MAT2G8Q4357N56XWB2EY1K9X	sha256:c0c033cb008c6e699e41ac1a4578a7ca713ea1aecd70ed4d5e0073a428a25f2e	1798318859009937
\.
COPY toolgate.ended_sessions (id, expires_at) FROM stdin;
\.
COPY toolgate.entries (seq, kind, owner, written_at, id, started_at, run, step, principal, client, tool, state, code, arguments, detail, hash, duration_us, is_resolved, chain) FROM stdin;
1	event	01MAT2G8GXYRD32KBNEWBM4C7E	1798318858901452	01MAT2G8MH4TDEBWFR7T4K14ZA	1798318858897459	\N	\N	\N	\N	\N	\N	pinned	\N	{"namespace":"a","tools":2,"warnings":[]}	\\xee96f427a5c7cc1f82f3d3e4703f8dcc0c9bc93450cca33846ef1e3f2113be4c	\N	f	1
2	call	01MAT2G8GXYRD32KBNEWBM4C7E	1798318858911352	01MAT2G8M35HNGJ262XXWGF8NV	1798318858883245	old	1	local	toolgate-cli/0.1.0	a__read	succeeded	\N	{"word":"héllo"}	{"schema_hash":"sha256:e1179cf4e70a1ec5134bebf400816a11288b5641ec595f55887e0db3f6ef3a28","effect":"read","decision":"allow","reason":"the namespace is trusted","policy_hash":"sha256:cb008b2a95dc8b5ae9778d7b5a1199c95195fefef6ae99e6030aec9bcc42c608","attempts":[{"outcome":"answered","start_us":24759,"duration_us":1688}],"duration_us":26803,"arguments_bytes":17,"result_bytes":60,"result_hash":"sha256:168854d559add7a44e3c1a17c647e5059542c87f80807233b7538186df5ed74f","stages":[["resolve",106],["validate",16055],["authorize",16087],["limit",16120],["record",24713],["dispatch",24744],["shape",26511]]}	\\xea6443907e804cbeef59d516f56c09804cbafc191acd20df81772cfaed8d2f2a	26803	f	1
3	call	01MAT2G8P0375Q2PCMSWWJSRBB	1798318859000383	01MAT2G8Q4357N56XWB2EY1K9X	1798318858980600	old	2	local	toolgate-cli/0.1.0	a__write	started	\N	{"exit":1}	{"schema_hash":"sha256:3244056812634e4edcadf2793348c6e3620832cc8ae5de413b29dfbe4d73f90c","effect":"write","decision":"allow","reason":"the namespace is trusted","policy_hash":"sha256:cb008b2a95dc8b5ae9778d7b5a1199c95195fefef6ae99e6030aec9bcc42c608","attempts":[],"call_hash":"sha256:c0c033cb008c6e699e41ac1a4578a7ca713ea1aecd70ed4d5e0073a428a25f2e","arguments_bytes":10,"stages":[["resolve",155],["validate",11957],["authorize",12037],["limit",12070],["record",12113]]}	\\xa7e8857eb2e20db23ffef9d1f2bcf127e7504d909fe21fda8094fff5aaeb16c0	\N	f	1
4	call	01MAT2G8P0375Q2PCMSWWJSRBB	1798318859009937	01MAT2G8Q4357N56XWB2EY1K9X	1798318858980600	old	2	local	toolgate-cli/0.1.0	a__write	uncertain	outcome_uncertain	\N	{"schema_hash":"sha256:3244056812634e4edcadf2793348c6e3620832cc8ae5de413b29dfbe4d73f90c","effect":"write","decision":"allow","reason":"the namespace is trusted","policy_hash":"sha256:cb008b2a95dc8b5ae9778d7b5a1199c95195fefef6ae99e6030aec9bcc42c608","attempts":[{"outcome":"unknown","start_us":26591,"duration_us":1624,"error":"its process exited (exit status: 1)"}],"call_hash":"sha256:c0c033cb008c6e699e41ac1a4578a7ca713ea1aecd70ed4d5e0073a428a25f2e","stage":"dispatch","message":"Upstream a gave no result: its process exited (exit status: 1). The call may or may not have taken effect. Check before you try it again.","duration_us":28296,"arguments_bytes":10,"stages":[["resolve",155],["validate",11957],["authorize",12037],["limit",12070],["record",12113],["dispatch",26565]]}	\\x70a979d2cb93929388022331b447f9d147dc6d9372ebb99e7ead1b53094c7b49	28296	f	1
5	event	01MAT2G8S3TVBPDDAC0QT3X5N0	1798318859074801	01MAT2G8SRYG9BVNGEB99TS3T1	1798318859064406	\N	\N	\N	\N	\N	\N	suspended	\N	{"by":"operator:operator","kind":"tool","name":"a__read","reason":"a drill"}	\\x6ca385f61c77d6f01b53f324c69bbe9734eb0ff273fc4463f333e648745a2f3c	\N	f	1
\.
COPY toolgate.format (version) FROM stdin;
1
\.
COPY toolgate.homes (subject, owner, keeper, expires_at) FROM stdin;
\.
COPY toolgate.idempotency_keys (key, call_hash, id, state, result, fallback, expires_at) FROM stdin;
\.
COPY toolgate.labels (principal, run, label, since, expires_at) FROM stdin;
local	old	private	1798318858883245	1806094858899901
local		private	1798318858883245	1798405258899901
\.
COPY toolgate.open_calls (id, owner, fingerprint) FROM stdin;
\.
COPY toolgate.owners (id, lease, seen_at, written, address) FROM stdin;
\.
COPY toolgate.runs (principal, run, implicit, steps, active_at) FROM stdin;
local	old	f	2	1798318859000383
\.
COPY toolgate.shown (namespace, item, hash) FROM stdin;
\.
COPY toolgate.suspensions (kind, name, by, reason) FROM stdin;
tool	a__read	operator:operator	a drill
\.
ALTER TABLE ONLY toolgate.approvals
    ADD CONSTRAINT approvals_pkey PRIMARY KEY (id);
ALTER TABLE ONLY toolgate.artifact_usage
    ADD CONSTRAINT artifact_usage_pkey PRIMARY KEY (principal);
ALTER TABLE ONLY toolgate.artifacts
    ADD CONSTRAINT artifacts_pkey PRIMARY KEY (id, principal);
ALTER TABLE ONLY toolgate.chains
    ADD CONSTRAINT chains_pkey PRIMARY KEY (chain);
ALTER TABLE ONLY toolgate.checkpoints
    ADD CONSTRAINT checkpoints_pkey PRIMARY KEY (run, principal, place);
ALTER TABLE ONLY toolgate.counters
    ADD CONSTRAINT counters_pkey PRIMARY KEY (key);
ALTER TABLE ONLY toolgate.doubts
    ADD CONSTRAINT doubts_pkey PRIMARY KEY (id);
ALTER TABLE ONLY toolgate.ended_sessions
    ADD CONSTRAINT ended_sessions_pkey PRIMARY KEY (id);
ALTER TABLE ONLY toolgate.entries
    ADD CONSTRAINT entries_pkey PRIMARY KEY (chain, seq);
ALTER TABLE ONLY toolgate.homes
    ADD CONSTRAINT homes_pkey PRIMARY KEY (subject);
ALTER TABLE ONLY toolgate.idempotency_keys
    ADD CONSTRAINT idempotency_keys_pkey PRIMARY KEY (key);
ALTER TABLE ONLY toolgate.keys
    ADD CONSTRAINT keys_pkey PRIMARY KEY (name);
ALTER TABLE ONLY toolgate.labels
    ADD CONSTRAINT labels_pkey PRIMARY KEY (principal, run, label);
ALTER TABLE ONLY toolgate.open_calls
    ADD CONSTRAINT open_calls_pkey PRIMARY KEY (id);
ALTER TABLE ONLY toolgate.owners
    ADD CONSTRAINT owners_pkey PRIMARY KEY (id);
ALTER TABLE ONLY toolgate.runs
    ADD CONSTRAINT runs_pkey PRIMARY KEY (principal, run);
ALTER TABLE ONLY toolgate.shown
    ADD CONSTRAINT shown_pkey PRIMARY KEY (namespace, item);
ALTER TABLE ONLY toolgate.suspensions
    ADD CONSTRAINT suspensions_pkey PRIMARY KEY (kind, name);
CREATE INDEX artifacts_by_expiry ON toolgate.artifacts USING btree (expires_at);
CREATE INDEX artifacts_by_principal ON toolgate.artifacts USING btree (principal, expires_at);
CREATE INDEX checkpoints_by_expiry ON toolgate.checkpoints USING btree (expires_at);
CREATE INDEX doubts_by_fingerprint ON toolgate.doubts USING btree (fingerprint);
CREATE INDEX ended_sessions_by_expiry ON toolgate.ended_sessions USING btree (expires_at);
CREATE INDEX entries_by_code ON toolgate.entries USING btree (code, id) WHERE (code IS NOT NULL);
CREATE INDEX entries_by_id ON toolgate.entries USING btree (id);
CREATE INDEX entries_by_principal ON toolgate.entries USING btree (principal, id);
CREATE INDEX entries_by_run ON toolgate.entries USING btree (run, id);
CREATE INDEX entries_by_state ON toolgate.entries USING btree (state, id) WHERE (state <> ALL (ARRAY['started'::text, 'succeeded'::text]));
CREATE INDEX entries_by_time ON toolgate.entries USING btree (written_at);
CREATE INDEX entries_by_tool ON toolgate.entries USING btree (tool, id);
CREATE INDEX events ON toolgate.entries USING btree (written_at) WHERE (kind = 'event'::text);
CREATE INDEX homes_by_expiry ON toolgate.homes USING btree (expires_at);
CREATE INDEX idempotency_keys_by_expiry ON toolgate.idempotency_keys USING btree (expires_at);
CREATE INDEX implicit_runs ON toolgate.runs USING btree (principal, run) WHERE implicit;
CREATE INDEX open_calls_by_fingerprint ON toolgate.open_calls USING btree (fingerprint);
CREATE INDEX open_calls_by_owner ON toolgate.open_calls USING btree (owner);
CREATE INDEX prunings ON toolgate.entries USING btree (written_at) WHERE ((kind = 'event'::text) AND (code = 'pruned'::text));
CREATE INDEX unspent_approvals ON toolgate.approvals USING btree (principal, tool) WHERE (NOT spent);
CREATE TRIGGER artifact_counted AFTER INSERT OR DELETE ON toolgate.artifacts FOR EACH ROW EXECUTE FUNCTION toolgate.count_artifact();
