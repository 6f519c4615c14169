"""Uncompressed DICOM files."""

from io import BytesIO

from pydicom import Dataset, FileMetaDataset, uid


def dicom_dataset(pixels, photometric=None, **attributes):
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    dataset.SOPClassUID = uid.SecondaryCaptureImageStorage
    photometric = photometric or ("RGB" if pixels.ndim == 3 else "MONOCHROME2")
    dataset.set_pixel_data(pixels, photometric, bits_stored=8 * pixels.itemsize)
    dataset.update(attributes)
    return dataset


def dicom_bytes(dataset):
    dataset.save_as(file := BytesIO(), enforce_file_format=True)
    return file.getvalue()


def dicom(pixels, photometric=None, **attributes):
    return dicom_bytes(dicom_dataset(pixels, photometric, **attributes))
