-- A request is a scraper's only while its address was scraping: addresses change hands.
-- Partners and search engines are not judged, and must not pass for people.
SELECT facts.*, CASE WHEN NOT is_allowed(facts.ip) THEN listed.ip IS NOT NULL END AS is_scraper
FROM facts
LEFT JOIN lookup.scrapers AS listed ON listed.ip = facts.ip AND facts.time BETWEEN listed.first_seen AND listed.last_seen
