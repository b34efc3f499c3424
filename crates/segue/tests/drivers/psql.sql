SET app.driver = 'psql';
PREPARE write (mood) AS
    INSERT INTO diary (today, week) SELECT $1, ARRAY['sad', $1] FROM running RETURNING today;
EXECUTE write('glad') \watch interval=0.02 min_rows=1
SELECT count(*) FROM diary WHERE driver = 'psql';
