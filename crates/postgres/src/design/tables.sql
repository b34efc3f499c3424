WITH counted AS MATERIALIZED (
    -- Defaults that draw on a sequence of their own, which counts up by one.
    SELECT min(d.objid) AS default_id
    FROM pg_depend d JOIN pg_sequence s ON s.seqrelid = d.refobjid AND s.seqincrement = 1
    WHERE d.classid = 'pg_attrdef'::regclass AND d.refclassid = 'pg_class'::regclass
    GROUP BY d.refobjid HAVING count(*) = 1
)
SELECT c.oid::bigint AS id, obj_description(c.oid, 'pg_class') AS comment,
    current_setting('server_encoding') AS encoding,
    (SELECT coalesce(json_agg(json_build_object(
        'name', a.attname,
        'default', pg_get_expr(d.adbin, d.adrelid),
        'numbered', a.attidentity <> '' OR coalesce(d.oid IN (SELECT default_id FROM counted)
            AND pg_get_expr(d.adbin, d.adrelid) ~ '^nextval\(''([^'']|'''')*''::regclass\)$', false),
        'collation', CASE WHEN a.attcollation <> t.typcollation
            THEN a.attcollation::regcollation::text END,
        'comment', col_description(c.oid, a.attnum)
    ) ORDER BY a.attnum), '[]')
    FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid
    LEFT JOIN pg_attrdef d ON (d.adrelid, d.adnum) = (c.oid, a.attnum)
    WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped) AS columns,
    (SELECT coalesce(json_agg(json_build_object(
        'name', x.relname,
        'descending', ARRAY(SELECT flags & 1 = 1 FROM unnest(i.indoption::int2[]) flags),
        'nulls_collide', coalesce((to_jsonb(i) ->> 'indnullsnotdistinct')::bool, false),
        'sql', coalesce(
            (SELECT format('ALTER TABLE %s ADD CONSTRAINT %I %s',
                c.oid::regclass, conname, pg_get_constraintdef(oid))
            FROM pg_constraint WHERE conindid = x.oid AND contype IN ('p', 'u', 'x')),
            pg_get_indexdef(x.oid))
    )), '[]')
    FROM pg_index i JOIN pg_class x ON x.oid = i.indexrelid WHERE i.indrelid = c.oid) AS indexes,
    (SELECT coalesce(json_agg(json_build_object(
        'name', conname, 'condition', pg_get_expr(conbin, conrelid), 'valid', convalidated
    ) ORDER BY conname), '[]')
    FROM pg_constraint WHERE conrelid = c.oid AND contype = 'c') AS checks,
    (SELECT coalesce(json_agg(json_build_object(
        'name', k.conname,
        'columns', ARRAY(SELECT attname FROM unnest(k.conkey) WITH ORDINALITY u (number, place)
            JOIN pg_attribute ON (attrelid, attnum) = (k.conrelid, number) ORDER BY place),
        'parent', json_build_object('schema', n.nspname, 'name', p.relname),
        'parent_columns', ARRAY(SELECT attname FROM unnest(k.confkey) WITH ORDINALITY u (number, place)
            JOIN pg_attribute ON (attrelid, attnum) = (k.confrelid, number) ORDER BY place),
        'on_delete', k.confdeltype::text,
        'on_update', k.confupdtype::text,
        'deferred', k.condeferred,
        'valid', k.convalidated,
        'plain', (k.confmatchtype = 's' OR cardinality(k.conkey) = 1)
            AND to_jsonb(k) ->> 'confdelsetcols' IS NULL
            AND NOT coalesce((to_jsonb(k) ->> 'conperiod')::bool, false),
        'sql', format('ALTER TABLE %s ADD CONSTRAINT %I %s',
            c.oid::regclass, k.conname, pg_get_constraintdef(k.oid))
    ) ORDER BY k.conname), '[]')
    FROM pg_constraint k JOIN pg_class p ON p.oid = k.confrelid
    JOIN pg_namespace n ON n.oid = p.relnamespace
    -- A key to a partitioned table has a copy for each partition, which does not hold by itself.
    WHERE k.conrelid = c.oid AND k.contype = 'f' AND NOT EXISTS (
        SELECT FROM pg_constraint o WHERE o.oid = k.conparentid AND o.confrelid <> k.confrelid)
    ) AS foreign_keys
FROM pg_class c WHERE c.oid = ANY ($1::oid[])
