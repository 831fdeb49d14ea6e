-- The deployment target of an audit. These views are empty: an audit with a target puts its own rows in their place.

-- The target, in one row. opset is the ONNX opset that the user asked for.
CREATE VIEW _internal._target AS
SELECT NULL::VARCHAR AS name, NULL::BOOLEAN AS has_float64, NULL::INTEGER AS opset WHERE FALSE;

-- Each op type in the database. is_supported is NULL where the target's lists cannot tell.
CREATE VIEW _internal._target_ops AS
SELECT NULL::VARCHAR AS dialect, NULL::VARCHAR AS op_type, NULL::BOOLEAN AS is_supported WHERE FALSE;

-- The file formats that it reads. No row if it is only a list of ops.
CREATE VIEW _internal._target_formats AS
SELECT NULL::VARCHAR AS format, NULL::BIGINT[][] AS refused_versions WHERE FALSE;

-- The ONNX domains that it knows, each with the newest opset that it takes.
CREATE VIEW _internal._target_domains AS
SELECT NULL::VARCHAR AS domain, NULL::INTEGER AS newest_opset WHERE FALSE;

-- A row for each place, such as `input 0`, at which a kernel takes only some types, or one without a place.
CREATE VIEW _internal._target_kernels AS
SELECT
    NULL::VARCHAR AS op_type,
    NULL::INTEGER AS kernel,
    NULL::INTEGER[] AS opsets,
    NULL::VARCHAR AS place,
    NULL::VARCHAR[] AS dtypes
WHERE FALSE;

-- The attributes that must be `stated`, and the lists and flags that must be `empty` or false.
CREATE VIEW _internal._target_attribute_needs AS
SELECT NULL::VARCHAR AS op_type, NULL::VARCHAR AS name, NULL::VARCHAR AS need WHERE FALSE;

-- The forms, as unsupported-op-form names them, in which it refuses an op that it lists.
CREATE VIEW _internal._target_forms AS
SELECT NULL::VARCHAR AS form, NULL::VARCHAR AS kind WHERE FALSE;

-- The kinds of op that it converts only from some ONNX opset on, each with that opset.
CREATE VIEW _internal._target_opsets AS
SELECT NULL::VARCHAR AS kind, NULL::INTEGER AS min_opset WHERE FALSE;

-- The attributes that it reads with one stored type only.
CREATE VIEW _internal._target_attribute_types AS
SELECT NULL::VARCHAR AS op_type, NULL::VARCHAR AS name, NULL::VARCHAR AS type WHERE FALSE;

-- What fails at the sizes that the user gave.
CREATE VIEW _internal._sized_failures AS
SELECT NULL::INTEGER AS program_id, NULL::BIGINT AS op_id, NULL::BIGINT AS value_id, NULL::VARCHAR AS statement
WHERE FALSE;

-- The losses that the user named.
CREATE VIEW _internal._named_losses AS
SELECT NULL::INTEGER AS program_id, NULL::BIGINT AS value_id WHERE FALSE;

-- The format of each program that differs from an audited file only in its extension, if there is a target.
CREATE VIEW _internal._twin_files AS
SELECT NULL::VARCHAR AS path, NULL::VARCHAR AS twin_format WHERE FALSE;

-- The programs that the user named as the ranks of one job, counted from 0. Several ranks may run one program.
CREATE VIEW _internal._ranks AS
SELECT NULL::INTEGER AS rank, NULL::INTEGER AS program_id, NULL::VARCHAR AS path WHERE FALSE;
