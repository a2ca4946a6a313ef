//! Decodes, resizes and encodes images with OpenCV.

use opencv::core::{Mat, Size, Vector};
use opencv::prelude::*;
use opencv::{imgcodecs, imgproc};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

pyo3::create_exception!(thumbnailer, OpenCVError, PyValueError);

fn to_python(error: opencv::Error) -> PyErr {
    OpenCVError::new_err(error.message)
}

fn decode(image: &[u8]) -> opencv::Result<Mat> {
    imgcodecs::imdecode(&Vector::from_slice(image), imgcodecs::IMREAD_COLOR)
}

fn shrink(image: &[u8], size: Size, format: &str) -> opencv::Result<Vec<u8>> {
    let mut small = Mat::default();
    imgproc::resize(&decode(image)?, &mut small, size, 0.0, 0.0, imgproc::INTER_AREA)?;
    let mut encoded = Vector::new();
    imgcodecs::imencode_def(&format!(".{format}"), &small, &mut encoded)?;
    Ok(encoded.to_vec())
}

/// `image` at the given size, as "png", "jpg" or "webp".
#[pyfunction]
fn thumbnail(image: &[u8], width: i32, height: i32, format: &str) -> PyResult<Vec<u8>> {
    shrink(image, Size::new(width, height), format).map_err(to_python)
}

/// The width and the height of an encoded image.
#[pyfunction]
fn size(image: &[u8]) -> PyResult<(i32, i32)> {
    let decoded = decode(image).map_err(to_python)?;
    Ok((decoded.cols(), decoded.rows()))
}

#[pymodule]
fn thumbnailer(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("OpenCVError", module.py().get_type::<OpenCVError>())?;
    module.add_function(wrap_pyfunction!(thumbnail, module)?)?;
    module.add_function(wrap_pyfunction!(size, module)?)
}
