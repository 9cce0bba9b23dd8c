//! The report as one HTML page that needs no network. A script draws it from JSON, and writes names only as text.

use super::PoolsReport;

impl PoolsReport<'_> {
    /// `source` is a sentence for under the title.
    pub fn to_html(&self, source: &str) -> serde_json::Result<String> {
        #[derive(serde::Serialize)]
        struct Data<'a> {
            #[serde(flatten)]
            report: &'a PoolsReport<'a>,
            source: &'a str,
        }
        // In JSON a `<` can stand only in a string, and with none the data cannot end its element.
        let data = serde_json::to_string(&Data { report: self, source })?.replace('<', "\\u003c");
        Ok(format!(
            include_str!("page.html"),
            style = include_str!("page.css"),
            script = include_str!("page.js"),
            data = data
        ))
    }
}
