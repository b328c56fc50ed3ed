//! What GPUs cost to their user.

use std::collections::HashMap;
use std::fs::File;
use std::path::Path;

use foresight_files::sheet::{Sheet, SheetError};

const FORMAT_VERSION: f64 = 1.0;
const PRICE: &str = "price_per_hour";

/// The price of an hour on each of some GPUs, in any one currency.
#[derive(Debug, Clone, Default)]
pub struct Prices(HashMap<String, f64>);

impl Prices {
    /// Reads a table with the columns `gpu` and `price_per_hour`.
    ///
    /// # Errors
    /// Names the file, the line and the column.
    pub fn open(path: &Path) -> Result<Self, SheetError> {
        let place = path.display().to_string();
        let file = File::open(path).map_err(|error| SheetError {
            place: place.clone(),
            problem: error.to_string(),
        })?;
        let (sheet, mut prices) = (Sheet::read(file, &place, &["gpu", PRICE])?, HashMap::new());
        for row in sheet.rows() {
            let row = row?;
            if row
                .number("version")?
                .is_some_and(|version| version != FORMAT_VERSION)
            {
                return Err(row.error("version", "this release reads version 1: upgrade foresight"));
            }
            let price = row
                .number(PRICE)?
                .filter(|&price| price > 0.0 && price.is_finite());
            let price = price.ok_or_else(|| row.error(PRICE, "give a number above zero"))?;
            if prices
                .insert(row.filled("gpu")?.to_lowercase(), price)
                .is_some()
            {
                return Err(row.error("gpu", "it has a price already: keep one of the rows"));
            }
        }
        Ok(Self(prices))
    }

    /// The GPUs that have a price, in lower case and in no order.
    pub fn gpus(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// The price of an hour on the GPU of this name, in any letter case.
    pub fn per_hour(&self, gpu: &str) -> Option<f64> {
        self.0.get(&gpu.to_lowercase()).copied()
    }
}
