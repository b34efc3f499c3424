//! The server works out expressions alike for the rows that it reads and for those that are streamed.

use segue_testkit::AnyDatabase;

use super::{mariadb, mysql};
use crate::mapping::SpecFile;

#[test]
fn expressions_see_real_types_collations_and_generated_columns() {
    for fixture in [Some(mysql()), mariadb()].into_iter().flatten() {
        let insert = |id: u32| {
            fixture.source.execute(&format!(
                "SET sql_mode = ''; INSERT INTO t (id, scope, name, f) VALUES
                   ({id}, 'bad', 'É', 0.5), ({id} + 1, 'a', 'é', 2), ({id} + 2, 'z', 'other', 1)"
            ));
        };
        fixture.source.execute(
            "CREATE TABLE t (id int PRIMARY KEY, scope enum('z', 'a') NOT NULL,
               name varchar(9) COLLATE latin1_swedish_ci, f float, twice double AS (f * 2))",
        );
        insert(10);
        for volatile in ["now()", "rand()", "connection_id()"] {
            let spec = SpecFile::new(format!("tables: {{t: {{where: '{volatile}'}}}}"));
            fixture.once("check", &spec.options()).exits(1).says("cannot use");
        }
        let spec = SpecFile::new(
            "tables:
               t:
                 where: name = 'é' -- in any case
                 select: |
                   id, CASE scope WHEN '' THEN NULL ELSE scope END AS scope, scope + 0 AS number,
                   concat(name, '!') AS name, twice + 1 AS more",
        );
        let _worker = fixture.stream(&spec.options());
        insert(20);
        fixture.verify();
        let expected = ["10|NULL|0|É!|2", "11|a|2|é!|5", "20|NULL|0|É!|2", "21|a|2|é!|5"];
        assert_eq!(fixture.target.lines("SELECT * FROM t"), expected);
    }
}
