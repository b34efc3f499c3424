-- Sums over the catalogs that hold definitions. Temporary objects, helper objects and columns that
-- change without a definition changing (sizes, file names) are left out, to keep the stamp quiet.
WITH quiet_schema AS MATERIALIZED (
    SELECT oid FROM pg_namespace WHERE nspname = '_segue' OR nspname ~ '^pg_(toast_)?temp_'
), quiet AS MATERIALIZED (
    SELECT oid FROM pg_class
    WHERE oid >= 16384 AND (relkind = 't' OR relnamespace IN (SELECT oid FROM quiet_schema)
        OR (relkind = 'i' AND relnamespace = 'pg_toast'::regnamespace))
)
SELECT count(*) || '/' || coalesce(sum(hashoidextended(id, hashtextextended(version, 0))), 0)
FROM (
    SELECT oid, concat_ws(' ', relname, relnamespace, relowner, relacl, relpersistence, reloptions,
        relrowsecurity, relforcerowsecurity, relreplident, reltablespace, relam)
    FROM pg_class WHERE oid >= 16384 AND oid NOT IN (SELECT oid FROM quiet)
    UNION ALL
    SELECT id, xmin::text FROM (
        SELECT attrelid, xmin FROM pg_attribute WHERE attrelid >= 16384 AND attnum > 0
        UNION ALL SELECT adrelid, xmin FROM pg_attrdef
        UNION ALL SELECT indexrelid, xmin FROM pg_index WHERE indexrelid >= 16384
        UNION ALL SELECT inhrelid, xmin FROM pg_inherits
        UNION ALL SELECT tgrelid, xmin FROM pg_trigger
        UNION ALL SELECT ev_class, xmin FROM pg_rewrite WHERE oid >= 16384
        UNION ALL SELECT polrelid, xmin FROM pg_policy
        UNION ALL SELECT seqrelid, xmin FROM pg_sequence
        UNION ALL SELECT stxrelid, xmin FROM pg_statistic_ext
        UNION ALL SELECT prrelid, xmin FROM pg_publication_rel
        UNION ALL SELECT ftrelid, xmin FROM pg_foreign_table
        UNION ALL SELECT objoid, xmin FROM pg_description
            WHERE objoid >= 16384 AND classoid <> 'pg_largeobject'::regclass
    ) of_relations (id, xmin) WHERE id NOT IN (SELECT oid FROM quiet)
    UNION ALL
    SELECT id, xmin::text FROM (
        SELECT oid, xmin, oid FROM pg_namespace
        UNION ALL SELECT oid, xmin, connamespace FROM pg_constraint WHERE oid >= 16384
        UNION ALL SELECT oid, xmin, pronamespace FROM pg_proc WHERE oid >= 16384
        UNION ALL SELECT oid, xmin, typnamespace FROM pg_type
            WHERE oid >= 16384 AND typrelid = 0 AND typelem = 0
        UNION ALL SELECT oid, xmin, oprnamespace FROM pg_operator WHERE oid >= 16384
        UNION ALL SELECT oid, xmin, collnamespace FROM pg_collation WHERE oid >= 16384
        UNION ALL SELECT oid, xmin, cfgnamespace FROM pg_ts_config WHERE oid >= 16384
        UNION ALL SELECT oid, xmin, dictnamespace FROM pg_ts_dict WHERE oid >= 16384
    ) in_schemas (id, xmin, schema) WHERE schema NOT IN (SELECT oid FROM quiet_schema)
    UNION ALL SELECT oid, xmin::text FROM pg_enum
    UNION ALL SELECT oid, xmin::text FROM pg_extension
    UNION ALL SELECT oid, xmin::text FROM pg_default_acl
    UNION ALL SELECT oid, xmin::text FROM pg_publication
    UNION ALL SELECT oid, xmin::text FROM pg_event_trigger
    UNION ALL SELECT oid, xmin::text FROM pg_foreign_server
    UNION ALL SELECT oid, xmin::text FROM pg_cast WHERE oid >= 16384
    UNION ALL SELECT oid, concat(datacl, datconnlimit, datdba) FROM pg_database
        WHERE datname = current_database()
    UNION ALL SELECT umid, concat(umoptions) FROM pg_user_mappings
    UNION ALL SELECT setrole, xmin::text FROM pg_db_role_setting
        WHERE setdatabase = (SELECT oid FROM pg_database WHERE datname = current_database())
) objects (id, version)
