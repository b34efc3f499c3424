WITH RECURSIVE domain_base (id, base) AS (
    SELECT oid, typbasetype FROM pg_type WHERE typtype = 'd'
    UNION ALL
    SELECT d.id, t.typbasetype FROM domain_base d JOIN pg_type t ON t.oid = d.base AND t.typtype = 'd'
), final_base AS MATERIALIZED (
    SELECT d.* FROM domain_base d JOIN pg_type t ON t.oid = d.base AND t.typtype <> 'd'
), own_equality AS MATERIALIZED (
    SELECT c.opcintype AS type_id, n.nspname
    FROM pg_opclass c
    JOIN pg_am m ON m.oid = c.opcmethod AND m.amname = 'btree'
    JOIN pg_amop a ON (a.amopfamily, a.amoplefttype, a.amoprighttype, a.amopstrategy)
        = (c.opcfamily, c.opcintype, c.opcintype, 3)
    JOIN pg_operator o ON o.oid = a.amopopr
    JOIN pg_namespace n ON n.oid = o.oprnamespace
    WHERE c.opcdefault AND c.oid >= 16384
), own_casts AS MATERIALIZED (
    SELECT casttarget, (SELECT name FROM unnest('{text,varchar,bpchar}'::text[]) name
        WHERE name::regtype <> ALL (array_agg(castsource)) LIMIT 1) AS text_type
    FROM pg_cast WHERE oid >= 16384 AND castmethod = 'f' GROUP BY casttarget
), anchors AS MATERIALIZED (
    SELECT a.attrelid, json_agg(hashtextextended(fact, 0)) AS list
    FROM pg_attribute a
    LEFT JOIN final_base d ON d.id = a.atttypid
    JOIN pg_type t ON t.oid = coalesce(d.base, a.atttypid),
    LATERAL (
        SELECT a.attnum || ' ' || a.attname
        UNION ALL SELECT oid || ' ' || enumlabel FROM pg_enum
            WHERE t.oid >= 16384 AND enumtypid IN (t.oid, t.typelem)
    ) facts (fact)
    WHERE a.attrelid >= 16384 AND a.attnum > 0 AND NOT a.attisdropped
    GROUP BY a.attrelid
), sequences AS MATERIALIZED (
    SELECT DISTINCT ON (table_id, number) table_id, number,
        json_build_object('schema', n.nspname, 'name', s.relname) AS name
    FROM (
        SELECT refobjid, refobjsubid, objid FROM pg_depend
        WHERE classid = 'pg_class'::regclass AND refclassid = 'pg_class'::regclass AND deptype = 'i'
        UNION ALL
        SELECT a.adrelid, a.adnum, d.refobjid FROM pg_depend d JOIN pg_attrdef a ON a.oid = d.objid
        WHERE d.classid = 'pg_attrdef'::regclass AND d.refclassid = 'pg_class'::regclass
    ) uses (table_id, number, sequence_id)
    JOIN pg_class s ON s.oid = sequence_id AND s.relkind = 'S'
    JOIN pg_namespace n ON n.oid = s.relnamespace
), attributes AS MATERIALIZED (
    SELECT a.attrelid, sum(a.xmin::text::bigint) AS revision, json_agg(json_build_object(
        'name', a.attname,
        'type_id', a.atttypid::bigint,
        'type_modifier', a.atttypmod,
        'type_name', format_type(a.atttypid, a.atttypmod),
        'base_modifier', greatest(a.atttypmod, (SELECT typtypmod FROM pg_type WHERE oid = a.atttypid)),
        'labels', CASE WHEN t.typtype = 'e' THEN ARRAY(
            SELECT enumlabel FROM pg_enum WHERE enumtypid = t.oid ORDER BY enumsortorder) END,
        'base_type', format_type(t.oid, -1),
        'text_type', coalesce(s.text_type, 'text'),
        'collation', (SELECT o.oid::regcollation::text FROM pg_collation o
            WHERE o.oid = a.attcollation AND NOT o.collisdeterministic),
        'operator_schema', coalesce(e.nspname, 'pg_catalog'),
        -- Other types embed ids that differ between servers, or may change form between versions.
        'portable_binary', t.typtype = 'e' OR (t.oid < 10000 AND t.typsend <> 0
            AND t.typname !~ '^_?(reg[a-z]+|aclitem|xml|gtsvector|pg_.*|int2vector|oidvector)$'),
        'not_null', a.attnotnull,
        'generated', a.attgenerated::text,
        'identity_always', a.attidentity = 'a',
        'generation', CASE WHEN a.attgenerated <> '' THEN (SELECT pg_get_expr(adbin, adrelid)
            FROM pg_attrdef WHERE (adrelid, adnum) = (a.attrelid, a.attnum)) END,
        'default', CASE WHEN a.atthasdef AND a.attgenerated = '' AND a.attnotnull
            THEN (SELECT pg_get_expr(adbin, 0) FROM pg_attrdef
                WHERE (adrelid, adnum) = (a.attrelid, a.attnum)) END,
        'own_collation', CASE WHEN a.attcollation <> t.typcollation
            THEN a.attcollation::regcollation::text END,
        'sequence', q.name
    ) ORDER BY a.attnum) AS list
    FROM pg_attribute a
    JOIN pg_class c ON c.oid = a.attrelid AND c.relkind IN ('r', 'p')
    LEFT JOIN final_base d ON d.id = a.atttypid
    JOIN pg_type t ON t.oid = coalesce(d.base, a.atttypid)
    LEFT JOIN own_equality e ON e.type_id = t.oid
    LEFT JOIN own_casts s ON s.casttarget = t.oid
    LEFT JOIN sequences q ON (q.table_id, q.number) = (a.attrelid, a.attnum)
    WHERE a.attrelid >= 16384 AND a.attnum > 0 AND NOT a.attisdropped
    GROUP BY a.attrelid
), ancestry (id, ancestor) AS (
    SELECT inhrelid, inhparent FROM pg_inherits
    UNION
    SELECT a.id, i.inhparent FROM ancestry a JOIN pg_inherits i ON i.inhrelid = a.ancestor
), ancestors AS MATERIALIZED (
    SELECT a.id, json_agg(json_build_array(
        p.oid::bigint, json_build_object('schema', n.nspname, 'name', p.relname))) AS list
    FROM ancestry a JOIN pg_class p ON p.oid = a.ancestor JOIN pg_namespace n ON n.oid = p.relnamespace
    GROUP BY a.id
)
SELECT c.oid::bigint AS id,
    json_build_object('schema', n.nspname, 'name', c.relname) AS name,
    c.relkind = 'p' AS partitioned,
    c.relpersistence = 'u' AS unlogged,
    c.relreplident::text AS replica_identity,
    c.oid IN (SELECT confrelid FROM pg_constraint WHERE contype = 'f') AS referenced,
    c.oid || '/' || c.relfilenode AS storage,
    c.oid || '/' || coalesce(attributes.revision, 0) AS revision,
    coalesce(anchors.list, '[]') AS anchors,
    greatest(c.reltuples::bigint, pg_stat_get_live_tuples(c.oid), 0) AS estimated_rows,
    coalesce(pg_relation_size(c.oid), 0) AS heap_bytes,
    coalesce(pg_relation_size(nullif(c.reltoastrelid, 0)), 0) AS toast_bytes,
    coalesce(ancestors.list, '[]') AS ancestors,
    coalesce(attributes.list, '[]') AS attributes,
    (SELECT coalesce(json_agg(json_build_object(
        'name', x.relname,
        'primary', i.indisprimary,
        'replica_identity', i.indisreplident,
        'unique', i.indisunique,
        'exclusion', i.indisexclusion,
        'immediate', i.indimmediate,
        'plain', i.indisvalid AND i.indpred IS NULL AND i.indexprs IS NULL
            AND x.relam = (SELECT oid FROM pg_am WHERE amname = 'btree'),
        'columns', ARRAY(
            SELECT a.attname FROM unnest(i.indkey::int2[]) WITH ORDINALITY k (number, place)
            JOIN pg_attribute a ON (a.attrelid, a.attnum) = (c.oid, k.number)
            WHERE k.place <= i.indnkeyatts ORDER BY k.place)
    ) ORDER BY x.relname), '[]')
    FROM pg_index i JOIN pg_class x ON x.oid = i.indexrelid WHERE i.indrelid = c.oid) AS indexes
FROM pg_class c
JOIN pg_namespace n ON n.oid = c.relnamespace
LEFT JOIN attributes ON attributes.attrelid = c.oid
LEFT JOIN anchors ON anchors.attrelid = c.oid
LEFT JOIN ancestors ON ancestors.id = c.oid
WHERE c.oid >= 16384 AND c.relkind IN ('r', 'p') AND c.relpersistence <> 't'
    AND n.nspname NOT IN ('_segue', 'information_schema')
    AND c.oid NOT IN (
        SELECT objid FROM pg_depend WHERE classid = 'pg_class'::regclass AND deptype = 'e')
ORDER BY n.nspname, c.relname
