-- What format version 5 has beyond the samples of versions 1 to 4. Never edit it.
CREATE TABLE toolgate.auth_records (
    kind       TEXT NOT NULL,
    id         TEXT NOT NULL,
    principal  TEXT NOT NULL,
    key_id     TEXT,
    body       BYTEA NOT NULL,
    version    BIGINT NOT NULL,
    expires_at BIGINT,
    PRIMARY KEY (kind, id)
);
CREATE INDEX auth_records_by_principal ON toolgate.auth_records (principal);
INSERT INTO toolgate.auth_records VALUES ('account',
    'child/e03d4266c6d1a3827f614573537fd16820fa1bd97dbdb0976089a113786fb182', 'local', '9469c74e',
    '\x75240444dc6d91526b0389c3da4dd56d07db9a96f718edac2802c7dcbb393d7c438f893bd22ce501d414b08405a98f4af553eb151c4dbb0cdf6906b90ffd977bd887e5b5ab67621ea739bdb59bfc1eb5656841185ec89aa5bdd93614322f6534b69dd86c06b3cf8960aadc61677a',
    1, NULL);
INSERT INTO toolgate.auth_records VALUES ('account',
    'notes/ce71d92a9ce863001bd755364ecb0cca8f2e50f7477a505fdec9eb46d3adaf5e', 'local', '9469c74e',
    '\x3985c5e3ac99a76f9b157f6fae83ef9c89449da25424abef470ea440eb854f2a2bbd7dd57b6b9e436452f55ba4a24a248bddd4e5ad6dfa68edee3f598761e4712f03efaae047f0f7e596283b62477afd30d749861f6fb4ac4abc3493da7b9d1b2498df55f76fcc39aecd7f6205691b0a332bbb4b9c971f572601b4975c87c72da35240c4b2b324cacf2213f6e2cb7ad587afec776542aa0d735625ab92a9bc3fb993e09995a74246286419d9319c357be01e3d3fa46482f9130f034540523aef306026c705581bf0c8df1f28040bbf3076e7289f016de23cb27a4bab0f07e3838d880c6531620505a2d3570f99493085bb0c8ad5d7c9c67fd2586c292fbb3b0e8d4ec41622b453935af18a25dab8193ebd13ac91b2434c57ccd4cc92262a6e67c2e7cf0c4d1647d0f68b5d789514827845f523be444d171393dd3aa68dfa80d8c1f2ab17c77fec3472fe509fd13e2bf93889951430a61331bf6312d3079fe9c905e7280bf0f2922c8ef47f5cfbbcc218673635be4f20531920a68e4b311b2beeba0f6c7c6ce7a3a15ed564d6e022b58d2c8ad4843f9a6c5df6b68cca0247a663428ee4a6629009fc985beb2ce88063c4f2492624b9942ebcc3d48dd63357a3edfae1aed69b4c57853122b0800cab4bd978',
    1, NULL);
UPDATE toolgate.format SET version = 5;
