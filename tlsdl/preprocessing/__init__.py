"""From checked runs to cleaned, weighted and reduced scans."""
